#include "chat/stop_strings.h"

#include <algorithm>
#include <utility>

namespace varve {

StopStrings::Search::Search(std::string string) : text(std::move(string)), fallback(text.size()) {
  for (std::size_t length = 2; length < text.size(); ++length) {
    fallback[length] = after(fallback[length - 1], text[length - 1]);
  }
}

std::size_t StopStrings::Search::after(std::size_t length, char next) const {
  while (length > 0 && text[length] != next) length = fallback[length];
  return text[length] == next ? length + 1 : 0;
}

StopStrings::StopStrings(const std::vector<std::string>& strings) {
  for (const std::string& string : strings) {
    if (!string.empty()) searches_.emplace_back(string);
  }
  std::ranges::sort(searches_, std::greater{}, [](const Search& search) { return search.text.size(); });
}

std::string StopStrings::push(std::string_view text) {
  if (matched_) return {};
  for (const char byte : text) {
    held_ += byte;
    for (Search& search : searches_) {
      search.seen = search.after(search.seen, byte);
      if (search.seen < search.text.size()) continue;
      matched_ = search.text;
      held_.resize(held_.size() - search.seen);
      return finish();
    }
  }
  std::size_t undecided = 0;
  for (const Search& search : searches_) undecided = std::max(undecided, search.seen);
  std::string cleared = held_.substr(0, held_.size() - undecided);
  held_.erase(0, cleared.size());
  return cleared;
}

std::string StopStrings::finish() {
  for (Search& search : searches_) search.seen = 0;
  return std::exchange(held_, {});
}

}  // namespace varve
