#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace varve::jinja {

struct Token {
  enum class Kind {
    kText,
    kOpenOutput,     // {{
    kOpenStatement,  // {%
    kClose,          // }} or %}
    kName,
    kString,
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind;
  std::string text;  ///< Of a string: its value, with escapes decoded.
  int line;
};

/// Drops comments and trims whitespace as Jinja does with `trim_blocks` and `lstrip_blocks`. The last token is kEnd.
/// Throws Error with a line number.
std::vector<Token> lex(std::string_view source);

}  // namespace varve::jinja
