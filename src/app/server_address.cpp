#include "app/server_address.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace varve {
namespace {

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace

std::string server_root(std::string_view typed) {
  std::string url(trim(typed));
  if (url.find("://") == url.npos) url.insert(0, "http://");
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/v1")) url.resize(url.size() - 3);
  if (!(url.starts_with("http://") || url.starts_with("https://")) || !is_printable(url) ||
      url.find_first_of(" ?#") != url.npos) {
    fail("--url must be an address such as http://127.0.0.1:8080, not \"{}\"", typed);
  }
  return url;
}

void check_key(std::string_view key) {
  if (!is_printable(key)) fail("--api-key must be printable ASCII, since it is sent in a header");
}

}  // namespace varve
