#include "text/surrogates.h"

#include <charconv>

namespace varve {
namespace {

constexpr std::string_view kReplacement = R"(\ufffd)";
constexpr std::size_t kEscapeBytes = kReplacement.size();
constexpr unsigned kFirstHalf = 0xD800, kSecondHalf = 0xDC00, kValueBits = 0x3FF;

/// Whether `json` starts with the escape of such a half.
bool starts_with_half(std::string_view json, unsigned half) {
  if (json.size() < kEscapeBytes || !json.starts_with("\\u")) return false;
  unsigned unit = 0;
  std::from_chars(json.data() + 2, json.data() + kEscapeBytes, unit, 16);
  return (unit & ~kValueBits) == half;
}

}  // namespace

std::string without_lone_surrogates(std::string_view json) {
  std::string mended(json);
  for (std::size_t at = json.find('\\'); at != json.npos; at = json.find('\\', at + 2)) {
    const std::string_view rest = json.substr(at);
    const bool first = starts_with_half(rest, kFirstHalf);
    if (first && starts_with_half(rest.substr(kEscapeBytes), kSecondHalf)) {
      at += kEscapeBytes;
    } else if (first || starts_with_half(rest, kSecondHalf)) {
      mended.replace(at, kEscapeBytes, kReplacement);
    }
  }
  return mended;
}

}  // namespace varve
