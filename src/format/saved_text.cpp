#include "format/saved_text.h"

namespace varve {

std::string plain_text(std::string_view saved) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (saved.starts_with(kByteOrderMark)) saved.remove_prefix(kByteOrderMark.size());
  std::string text;
  text.reserve(saved.size());
  for (std::size_t end = saved.find('\r'); end != saved.npos; end = saved.find('\r')) {
    text.append(saved.substr(0, end)).push_back('\n');
    saved.remove_prefix(end + (saved.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  text += saved;
  return text;
}

}  // namespace varve
