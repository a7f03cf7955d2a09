#include "chat/argument_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve {
namespace {

using jinja::List;
using jinja::Value;
using Kind = Value::Kind;
using enum ArgumentType::Bits;

Value member(const Value& object, std::string_view key) {
  return object.is(Kind::kMapping) ? object.mapping().get(key) : Value();
}

List items(const Value& list) { return list.is(Kind::kList) ? list.list() : List(); }

unsigned type_of_value(const Value& value) {
  if (value.is(Kind::kFloat)) return value.number() == std::floor(value.number()) ? kInteger : kFraction;
  if (value.is(Kind::kInteger) || value.is(Kind::kLongInteger)) return kInteger;
  if (value.is(Kind::kString)) return kString;
  if (value.is(Kind::kBoolean)) return kBoolean;
  if (value.is(Kind::kList)) return kArray;
  return value.is(Kind::kMapping) ? kObject : kNull;
}

unsigned type_named(const Value& name) {
  constexpr std::array<std::pair<std::string_view, unsigned>, 7> kNames = {{{"string", kString},
                                                                            {"integer", kInteger},
                                                                            {"number", kInteger | kFraction},
                                                                            {"boolean", kBoolean},
                                                                            {"null", kNull},
                                                                            {"array", kArray},
                                                                            {"object", kObject}}};
  const auto* found = std::ranges::find(kNames, name.text(), [](const auto& entry) { return entry.first; });
  return found != kNames.end() ? found->second : kAny;
}

/// One question to a schema. References may form cycles or multiply, so it gives up after a number of steps.
class Walk {
 public:
  explicit Walk(const Value& root) : root_(root) {}

  unsigned types(const Value& schema) {
    if (!enter(schema)) return kAny;
    const auto of_part = [this](const Value& part) { return types(part); };
    const Value type = member(schema, "type");
    unsigned allowed = type.is(Kind::kList) ? any_of(type, type_named) : type_named(type);
    allowed &= any_of(member(schema, "enum"), type_of_value);
    if (const Value only = member(schema, "const"); only.is_defined()) allowed &= type_of_value(only);
    allowed &= any_of(member(schema, "anyOf"), of_part) & any_of(member(schema, "oneOf"), of_part);
    for (const Value& part : items(member(schema, "allOf"))) allowed &= types(part);
    allowed &= types(referent(schema));
    return member(schema, "nullable").truthy() ? allowed | kNull : allowed;
  }

  /// None if no part of the schema mentions the property.
  unsigned property_types(const Value& schema, std::string_view name) {
    if (!enter(schema)) return 0;
    if (const Value own = member(member(schema, "properties"), name); own.is_defined()) return types(own);
    unsigned allowed = property_types(referent(schema), name);
    for (const std::string_view key : {"anyOf", "oneOf", "allOf"}) {
      for (const Value& part : items(member(schema, key))) allowed |= property_types(part, name);
    }
    const Value others = member(schema, "additionalProperties");
    return allowed == 0 && others.is(Kind::kMapping) ? types(others) : allowed;
  }

 private:
  static constexpr int kMaxSteps = 500;

  bool enter(const Value& schema) { return schema.is(Kind::kMapping) && ++steps_ <= kMaxSteps; }

  template <class Types>
  static unsigned any_of(const Value& list, const Types& types_of) {
    unsigned allowed = 0;
    for (const Value& item : items(list)) allowed |= types_of(item);
    return allowed != 0 ? allowed : kAny;
  }

  /// What a `$ref` within the same schema points at.
  Value referent(const Value& schema) const {
    const std::string pointer = member(schema, "$ref").text();
    if (!pointer.starts_with('#')) return {};
    Value at = root_;
    for (std::size_t slash = 1; slash < pointer.size() && at.is_defined();) {
      const std::size_t next = std::min(pointer.find('/', slash + 1), pointer.size());
      std::string key;
      for (std::size_t i = slash + 1; i < next; ++i) {
        key += pointer[i] != '~' ? pointer[i] : (pointer[++i] == '1' ? '/' : '~');
      }
      const auto index = static_cast<std::size_t>(std::strtoul(key.c_str(), nullptr, 10));
      at = at.is(Kind::kList) && index < at.list().size() ? Value(at.list()[index]) : member(at, key);
      slash = next;
    }
    return at;
  }

  const Value& root_;
  int steps_ = 0;
};

/// Outside strings, `True`, `False` and `None` become JSON's words.
std::string without_python_words(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kWords = {
      {{"True", "true"}, {"False", "false"}, {"None", "null"}}};
  std::string json(text);
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string && text[at] == '\\') ++at;
    for (const auto& [python, word] : kWords) {
      if (!in_string && text.substr(at).starts_with(python)) json.replace(at, word.size(), word);
    }
  }
  return json;
}

}  // namespace

bool ArgumentType::is_string(std::string_view start) const {
  if (allowed_ == kString) return true;
  start = trim_start(start);
  if ((allowed_ & kString) == 0 || start.empty()) return false;
  if (start.front() == '[') return (allowed_ & kArray) == 0;
  if (start.front() == '{') return (allowed_ & kObject) == 0;
  if (std::string_view("-0123456789").find(start.front()) != start.npos) {
    return (allowed_ & (kInteger | kFraction)) == 0;
  }
  return trim_end(start).size() > std::string_view("false").size();
}

std::string ArgumentType::to_json(std::string_view text) const {
  const std::optional<Value> value = jinja::try_from_json(without_python_words(text));
  const bool typed = value && ((allowed_ & kString) == 0 || (allowed_ & ~kString & type_of_value(*value)) != 0);
  return jinja::to_json(typed ? *value : Value(text));
}

ToolSchema::ToolSchema(const Tool& tool) : root_(jinja::try_from_json(tool.schema).value_or(Value())) {}

ArgumentType ToolSchema::type_of(std::string_view parameter) const {
  const unsigned allowed = Walk(root_).property_types(root_, parameter);
  return ArgumentType(allowed != 0 ? allowed : kAny);
}

}  // namespace varve
