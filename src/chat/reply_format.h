#pragma once

#include <optional>
#include <string>
#include <vector>

namespace varve {

struct CallableTool {
  std::string name;
  std::string parameters;  // a JSON Schema
  bool strict = false;     // its arguments must fit that
};

/// What a reply is held to.
struct ReplyFormat {
  /// The prompt ends inside a think block. The format holds from its end.
  bool starts_thinking = false;
  /// Of the answer, unless that is a call.
  std::optional<std::string> json_schema;
  /// Without this, what cannot be enforced of that schema is left out rather than refused.
  bool strict_schema = true;
  /// Those that may be called.
  std::vector<CallableTool> tools;
  /// The prompt shows others too.
  bool withholds_tools = false;
  bool must_call = false;
  bool parallel_calls = true;
};

}  // namespace varve
