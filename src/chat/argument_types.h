#pragma once

#include <string>
#include <string_view>

#include "chat/conversation.h"
#include "text/jinja/value.h"

// The model writes arguments as bare text. Their types come from the tool's schema.

namespace varve {

/// The JSON types that one parameter may have.
class ArgumentType {
 public:
  enum Bits : unsigned {
    kString = 1,
    kInteger = 2,
    kFraction = 4,
    kBoolean = 8,
    kNull = 16,
    kArray = 32,
    kObject = 64,
    kAny = 127,
  };

  /// Enough of a value to tell it from `false` or `null`.
  static constexpr std::size_t kTellingBytes = 16;

  explicit ArgumentType(unsigned allowed = kAny) : allowed_(allowed) {}

  /// Whether every value that starts so is a string.
  bool is_string(std::string_view start) const;

  /// A whole value as JSON. What cannot be read as an allowed type is a string, for the client to object to.
  std::string to_json(std::string_view text) const;

 private:
  unsigned allowed_;
};

/// A tool's parameters, through `$ref`, `anyOf`, `oneOf`, `allOf`, `enum`, `const` and lists of types.
class ToolSchema {
 public:
  /// Allows anything.
  ToolSchema() = default;
  explicit ToolSchema(const Tool& tool);

  ArgumentType type_of(std::string_view parameter) const;

 private:
  jinja::Value root_;
};

}  // namespace varve
