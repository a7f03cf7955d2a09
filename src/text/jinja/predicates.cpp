#include <map>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace varve::jinja {

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  using enum Value::Kind;
  static const std::map<std::string_view, Value::Kind> kinds = {
      {"undefined", kUndefined}, {"none", kNone},     {"boolean", kBoolean}, {"integer", kInteger},
      {"float", kFloat},         {"string", kString}, {"mapping", kMapping}, {"callable", kFunction}};
  static const std::map<std::string_view, std::string_view> comparisons = {
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="}, {"lt", "<"},  {"<", "<"},
      {"le", "<="}, {"<=", "<="},      {"gt", ">"},  {">", ">"},   {"ge", ">="}, {">=", ">="}, {"in", "in"}};

  if (const auto kind = kinds.find(name); kind != kinds.end()) return subject.is(kind->second);
  if (const auto symbol = comparisons.find(name); symbol != comparisons.end()) {
    return compare(symbol->second, subject, arguments.get(0));
  }
  if (name == "defined") return subject.is_defined();
  if (name == "number") return subject.is_number() || subject.is(kLongInteger);
  if (name == "true" || name == "false") return subject.is(kBoolean) && subject.truthy() == (name == "true");
  if (name == "odd" || name == "even") return (subject.integer() % 2 == 0) == (name == "even");
  if (name == "divisibleby") return !arithmetic("%", subject, arguments.get(0)).truthy();
  if (name == "sameas") return subject.kind() == arguments.get(0).kind() && subject == arguments.get(0);
  if (name == "iterable" || name == "sequence") {
    return subject.is(kList) || subject.is(kString) || subject.is(kMapping) || subject.is(kUndefined);
  }
  fail("there is no test called '{}'", name);
}

}  // namespace varve::jinja
