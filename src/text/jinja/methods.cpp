#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Value::Kind;

std::string_view strip_start(std::string_view text, const Value& characters) {
  if (!characters.is_given()) return trim_start(text);
  while (!text.empty() && characters.string().find(text.substr(0, first_character_size(text))) != text.npos) {
    text.remove_prefix(first_character_size(text));
  }
  return text;
}

std::string_view strip_end(std::string_view text, const Value& characters) {
  if (!characters.is_given()) return trim_end(text);
  while (!text.empty() && characters.string().find(text.substr(text.size() - last_character_size(text))) != text.npos) {
    text.remove_suffix(last_character_size(text));
  }
  return text;
}

void add_part(List& parts, std::string_view part) {
  check_size(parts.size() * sizeof(Value));
  parts.emplace_back(part);
}

/// At most `cuts` times, or without limit if that is negative.
List split_at(std::string_view text, std::string_view separator, std::int64_t cuts) {
  if (separator.empty()) fail("the separator is empty");
  List parts;
  for (std::size_t at = text.find(separator); at != text.npos && std::ssize(parts) != cuts; at = text.find(separator)) {
    add_part(parts, text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  add_part(parts, text);
  return parts;
}

List split_words(std::string_view text, std::int64_t cuts) {
  List words;
  for (text = trim_start(text); !text.empty(); text = trim_start(text)) {
    std::size_t size = std::ssize(words) == cuts ? text.size() : 0;
    while (size < text.size() && !is_space(first_character(text.substr(size)))) ++size;
    add_part(words, text.substr(0, size));
    text.remove_prefix(size);
  }
  return words;
}

List split(std::string_view text, const Arguments& arguments) {
  const Value separator = arguments.get(0, "sep");
  const std::int64_t cuts = arguments.get(1, "maxsplit", -1).integer();
  return separator.is_given() ? split_at(text, separator.string(), cuts) : split_words(text, cuts);
}

std::string join(std::string_view separator, const List& parts) {
  std::string text;
  for (const Value& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part.text();
    check_size(text.size());
  }
  return text;
}

std::string capitalised(std::string_view text) {
  const std::size_t first = text.empty() ? 0 : first_character_size(text);
  return to_upper(text.substr(0, first)) + to_lower(text.substr(first));
}

/// `affixes` is a string or a list of them.
template <class Has>
bool has_any(const Value& affixes, const Has& has) {
  if (!affixes.is(kList)) return has(affixes.string());
  return std::ranges::any_of(affixes.list(), [&](const Value& affix) { return has(affix.string()); });
}

std::optional<Value> string_method(std::string_view name, std::string_view text, const Arguments& arguments) {
  const Value first = arguments.get(0);
  if (name == "startswith") return has_any(first, [&](std::string_view start) { return text.starts_with(start); });
  if (name == "endswith") return has_any(first, [&](std::string_view end) { return text.ends_with(end); });
  if (name == "strip") return strip_end(strip_start(text, first), first);
  if (name == "lstrip") return strip_start(text, first);
  if (name == "rstrip") return strip_end(text, first);
  if (name == "split") return split(text, arguments);
  if (name == "join") return join(text, first.items());
  if (name == "count") return split_at(text, first.string(), -1).size() - 1;
  if (name == "upper") return to_upper(text);
  if (name == "lower") return to_lower(text);
  if (name == "capitalize") return capitalised(text);
  if (name == "replace") {
    return join(arguments.get(1).string(), split_at(text, first.string(), arguments.get(2, "count", -1).integer()));
  }
  return std::nullopt;
}

std::optional<Value> mapping_method(std::string_view name, const Mapping& mapping, const Arguments& arguments) {
  if (name == "get") {
    const Value key = arguments.get(0);
    const Value* value = key.is(kString) ? mapping.find(key.string()) : nullptr;
    return value != nullptr ? *value : arguments.get(1, "default", nullptr);
  }
  if (name != "items" && name != "keys" && name != "values") return std::nullopt;
  List items;
  for (const auto& [key, value] : mapping) {
    items.push_back(name == "keys" ? Value(key) : name == "values" ? value : Value(List{key, value}));
  }
  return items;
}

}  // namespace

std::optional<Value> call_method(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (subject.is(kString)) return string_method(name, subject.string(), arguments);
  if (subject.is(kMapping)) return mapping_method(name, subject.mapping(), arguments);
  return std::nullopt;
}

}  // namespace varve::jinja
