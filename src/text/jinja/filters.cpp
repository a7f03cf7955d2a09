#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/numbers.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Value::Kind;

Value method(std::string_view name, const Value& subject, const Arguments& arguments = {}) {
  std::optional<Value> result = call_method(name, subject, arguments);
  if (!result) fail("'{}' cannot be applied to {}", name, subject.kind_name());
  return *result;
}

/// `path` is a key, or several with dots between them. Without one, the subject itself.
Value attribute(Value subject, const Value& path) {
  if (!path.is_given()) return subject;
  if (!path.is(kString)) return item(subject, path);
  for (const Value& key : method("split", path, {{"."}}).items()) subject = item(subject, key);
  return subject;
}

/// A number of spaces, or the text itself.
std::string indentation(const Value& width) {
  return (width.is(kString) ? width : arithmetic("*", " ", width)).string();
}

Value fallback(const Value& subject, const Arguments& arguments) {
  const bool missing = arguments.get(1, "boolean").truthy() ? !subject.truthy() : !subject.is_defined();
  return missing ? arguments.get(0, "default_value", "") : subject;
}

Value tojson(const Value& subject, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get(0, "ensure_ascii").truthy(),
                  .sort_keys = arguments.get(3, "sort_keys").truthy()};
  if (const Value indent = arguments.get(1, "indent"); indent.is_given()) {
    style.indent = indentation(indent);
    style.item_separator = ",";
  }
  if (const Value separators = arguments.get(2, "separators"); separators.is_given()) {
    style.item_separator = item(separators, 0).string();
    style.key_separator = item(separators, 1).string();
  }
  return to_json(subject, style);
}

Value join(const Value& subject, const Arguments& arguments) {
  List parts = subject.items();
  for (Value& part : parts) part = attribute(part, arguments.get(1, "attribute"));
  return method("join", arguments.get(0, "d", ""), {List(1, std::move(parts))});
}

Value indent(const Value& subject, const Arguments& arguments) {
  const std::string margin = indentation(arguments.get(0, "width", 4));
  List lines = method("split", subject, {{"\n"}}).items();
  for (Value& line : lines) {
    const bool wanted = &line == lines.data() ? arguments.get(1, "first").truthy()
                                              : line.truthy() || arguments.get(2, "blank").truthy();
    if (wanted) line = margin + line.string();
  }
  return join(std::move(lines), {{"\n"}});
}

Value title(const Value& subject, const Arguments& /*arguments*/) {
  std::string text;
  bool starts_word = true;
  for (const Value& character : Value(subject.text()).items()) {
    const std::string& spelling = character.string();
    text += starts_word ? to_upper(spelling) : to_lower(spelling);
    starts_word = trim(spelling).empty() || spelling.find_first_of("-({[<") == 0;
  }
  return text;
}

std::optional<double> as_number(const Value& subject) {
  if (subject.is_number()) return subject.number();
  return number_within<double>(trim(subject.text()));
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  if (subject.is_integral()) return subject.integer();
  const std::optional<double> number = as_number(subject);
  return number && std::abs(*number) < 9e18 ? static_cast<std::int64_t>(*number) : arguments.get(0, "default", 0);
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const std::optional<double> number = as_number(subject);
  return number ? *number : arguments.get(0, "default", 0.0);
}

Value map(const Value& subject, const Arguments& arguments) {
  List items = subject.truthy() ? subject.items() : List();
  for (Value& each : items) {
    if (arguments.positional.empty()) {
      each = attribute(each, arguments.named.get("attribute"));
      if (!each.is_defined()) each = arguments.named.get("default");
    } else {
      each = apply_filter(arguments.get(0).string(), each, arguments.after(1));
    }
  }
  return items;
}

/// select, reject, selectattr and rejectattr.
template <bool kKeep, bool kByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Value path = kByAttribute ? arguments.get(0) : Value();
  const Value test = arguments.get(kByAttribute ? 1 : 0);
  const Arguments rest = arguments.after(kByAttribute ? 2 : 1);
  List items = subject.truthy() ? subject.items() : List();
  std::erase_if(items, [&](const Value& each) {
    const Value tested = attribute(each, path);
    return (test.is_defined() ? apply_test(test.string(), tested, rest) : tested.truthy()) != kKeep;
  });
  return items;
}

/// What an item is sorted or told apart by.
Value sort_key(const Value& each, const Value& path, const Value& case_sensitive) {
  const Value key = attribute(each, path);
  return key.is(kString) && !case_sensitive.truthy() ? to_lower(key.string()) : key;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const std::string_view order = arguments.get(0, "reverse").truthy() ? ">" : "<";
  const Value case_sensitive = arguments.get(1, "case_sensitive");
  const Value path = arguments.get(2, "attribute");
  List items = subject.items();
  std::stable_sort(items.begin(), items.end(), [&](const Value& left, const Value& right) {
    return compare(order, sort_key(left, path, case_sensitive), sort_key(right, path, case_sensitive));
  });
  return items;
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const int by = arguments.get(1, "by") == Value("value") ? 1 : 0;
  return sort(method("items", subject), {{arguments.get(2, "reverse"), arguments.get(0, "case_sensitive"), by}});
}

Value unique(const Value& subject, const Arguments& arguments) {
  std::set<std::string> seen;
  List items;
  for (const Value& each : subject.items()) {
    const Value key = sort_key(each, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"));
    if (seen.insert(key.repr()).second) items.push_back(each);
  }
  return items;
}

Value sequence(const Value& subject) { return subject.is(kString) || subject.is(kList) ? subject : subject.items(); }

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  static const std::map<std::string_view, Value (*)(const Value&, const Arguments&)> filters = {
      {"d", fallback},
      {"default", fallback},
      {"dictsort", dictsort},
      {"float", to_float},
      {"indent", indent},
      {"int", to_integer},
      {"join", join},
      {"map", map},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"sort", sort},
      {"title", title},
      {"tojson", tojson},
      {"unique", unique},
  };
  if (const auto filter = filters.find(name); filter != filters.end()) return filter->second(subject, arguments);

  if (name == "trim") return method("strip", subject.text(), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "replace") {
    return method(name, subject.text(), arguments);
  }
  if (name == "string" || name == "safe") return subject.text();
  if (name == "length" || name == "count") return length(subject);
  if (name == "list") return subject.items();
  if (name == "items") return subject.is_defined() ? method("items", subject) : List();
  if (name == "first" || name == "last") return item(sequence(subject), name == "first" ? 0 : -1);
  if (name == "min" || name == "max") return item(sort(subject, {{name == "max"}}), 0);
  if (name == "reverse") return slice(sequence(subject), nullptr, nullptr, -1);
  if (name == "abs") return compare("<", subject, 0) ? arithmetic("-", 0, subject) : subject;
  fail("there is no filter called '{}'", name);
}

}  // namespace varve::jinja
