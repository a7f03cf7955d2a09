#include "chat/code_fences.h"

#include "text/utf8.h"

namespace varve {

void CodeFences::push(std::string_view text) {
  constexpr std::size_t kKeptBytes = 256;
  for (const char byte : text) {
    if (byte == '\n') {
      end_line();
    } else if (line_.size() < kKeptBytes) {
      line_ += byte;
    }
  }
}

void CodeFences::end_line() {
  const std::string_view line = trim(line_);
  if (line.starts_with("```") || line.starts_with("~~~")) {
    const std::string_view fence = line.substr(0, line.find_first_not_of(line.front()));
    if (open_fence_.empty()) {
      if (line.find('`', fence.size()) == line.npos) open_fence_ = fence;  // else it is a span of code
    } else if (line == fence && fence.starts_with(open_fence_)) {
      open_fence_.clear();
    }
  }
  line_.clear();
}

}  // namespace varve
