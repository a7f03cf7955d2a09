#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace varve {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// How the bytes at the start of a text stand as a character.
struct Scan {
  enum class Kind { kWhole, kUnfinished, kInvalid } kind;
  std::size_t size;
};

/// Follows table 3-7 of the Unicode standard, which rules out overlong forms and surrogates at the second byte.
Scan scan_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Scan::Kind::kWhole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Scan::Kind::kInvalid, 1};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Scan::Kind::kUnfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < least || byte > most) return {Scan::Kind::kInvalid, i};
    least = 0x80;
    most = 0xBF;
  }
  return {Scan::Kind::kWhole, size};
}

int combining_class(utf8proc_int32_t character) { return utf8proc_get_property(character)->combining_class; }

/// Normalisation form D. utf8proc's own sorts a run of combining marks in quadratic time.
std::vector<utf8proc_int32_t> decompose(std::string_view text) {
  std::vector<utf8proc_int32_t> characters;
  characters.reserve(text.size());
  for (; !text.empty(); text.remove_prefix(first_character_size(text))) {
    std::array<utf8proc_int32_t, 4> parts{};  // no canonical decomposition is longer
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(first_character(text)), parts.data(),
                                               parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  for (auto run = characters.begin(); run != characters.end();) {
    run = std::find_if(run, characters.end(), combining_class);
    const auto end = std::find_if_not(run, characters.end(), combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
  return characters;
}

std::string map_characters(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  std::string mapped;
  for (; !text.empty(); text.remove_prefix(first_character_size(text))) {
    const auto character = static_cast<utf8proc_int32_t>(first_character(text));
    if (map(character) == character) {
      mapped += text.substr(0, first_character_size(text));
    } else {
      append_character(mapped, static_cast<char32_t>(map(character)));
    }
  }
  return mapped;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.push(bytes);
  return text += stream.finish();
}

std::string Utf8Stream::push(std::string_view bytes) {
  unfinished_ += bytes;
  std::string_view rest = unfinished_;
  std::string text;
  text.reserve(rest.size());
  while (!rest.empty()) {
    const auto ascii = std::ranges::find_if(rest, [](unsigned char byte) { return byte >= 0x80; }) - rest.begin();
    text += rest.substr(0, ascii);
    rest.remove_prefix(ascii);
    if (rest.empty()) break;
    const Scan scan = scan_character(rest);
    if (scan.kind == Scan::Kind::kUnfinished) break;
    text += scan.kind == Scan::Kind::kWhole ? rest.substr(0, scan.size) : kReplacement;
    rest.remove_prefix(scan.size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  if (unfinished_.empty()) return {};
  unfinished_.clear();
  return std::string(kReplacement);
}

char32_t first_character(std::string_view text) {
  utf8proc_int32_t character = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     static_cast<utf8proc_ssize_t>(text.size()), &character);
  return size > 0 ? static_cast<char32_t>(character) : U'\uFFFD';
}

std::size_t first_character_size(std::string_view text) {
  const Scan scan = scan_character(text);
  return scan.kind == Scan::Kind::kWhole ? scan.size : 1;
}

std::size_t last_character_size(std::string_view text) {
  std::size_t size = 1;
  while (size < 4 && size < text.size() && is_continuation(text[text.size() - size])) ++size;
  return first_character_size(text.substr(text.size() - size)) == size ? size : 1;
}

void append_character(std::string& text, char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

bool is_space(char32_t c) {
  return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

std::string_view trim_start(std::string_view text) {
  while (!text.empty() && is_space(first_character(text))) text.remove_prefix(first_character_size(text));
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    const std::size_t size = last_character_size(text);
    if (!is_space(first_character(text.substr(text.size() - size)))) break;
    text.remove_suffix(size);
  }
  return text;
}

std::string to_nfc(std::string_view text) {
  // Nothing below U+0300, whose first byte is 0xCC, changes or combines.
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0xCC; })) return std::string(text);

  std::vector<utf8proc_int32_t> characters = decompose(text);
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters),
                                             static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  std::string composed;
  composed.reserve(text.size());
  for (const utf8proc_int32_t character : characters) append_character(composed, static_cast<char32_t>(character));
  return composed;
}

std::string to_upper(std::string_view text) { return map_characters(text, utf8proc_toupper); }
std::string to_lower(std::string_view text) { return map_characters(text, utf8proc_tolower); }

}  // namespace varve
