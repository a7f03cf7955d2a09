#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace varve::jinja {

/// Python's json.loads. Every string and key passes through `convert`, if there is one. Throws Error.
Value from_json(std::string_view json, const std::function<std::string(std::string_view)>& convert = {});
/// Nothing where from_json() would throw.
std::optional<Value> try_from_json(std::string_view json);

/// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

std::string to_json(const Value& value, const JsonStyle& style = {});

}  // namespace varve::jinja
