#pragma once

#include <string>
#include <string_view>

namespace varve {

/// Follows Markdown as it is written, to tell whether the next character would start a line of prose.
class CodeFences {
 public:
  void push(std::string_view text);
  bool at_line_of_prose() const { return line_.empty() && open_fence_.empty(); }

 private:
  void end_line();

  std::string line_;  // its first bytes
  std::string open_fence_;
};

}  // namespace varve
