#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Value::Kind;

double float_arithmetic(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "**") return std::pow(left, right);
  if (right == 0) fail("division by zero");
  if (symbol == "/") return left / right;
  return symbol == "//" ? std::floor(left / right) : left - right * std::floor(left / right);
}

std::int64_t integer_arithmetic(std::string_view symbol, std::int64_t left, std::int64_t right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "**") {
    std::int64_t power = 1;
    for (; right > 0; right /= 2) {
      if (right % 2 == 1) power *= left;
      if (right > 1) left *= left;
    }
    return power;
  }
  // Python rounds down, where C++ rounds towards zero.
  if (right == -1) return symbol == "//" ? -left : 0;
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return symbol == "//" ? left / right - (rounded_up ? 1 : 0) : left % right + (rounded_up ? right : 0);
}

Value number_arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const double estimate = float_arithmetic(symbol, left.number(), right.number());
  if (!(std::abs(estimate) < HUGE_VAL)) fail("the result of '{}' is not a finite number", symbol);
  if (left.is(kFloat) || right.is(kFloat) || symbol == "/" || (symbol == "**" && right.integer() < 0)) return estimate;
  if (std::abs(estimate) > 9e18) fail("the result of '{}' is too large", symbol);
  return integer_arithmetic(symbol, left.integer(), right.integer());
}

template <class Sequence>
Value repeated(const Sequence& sequence, std::int64_t times) {
  Sequence all;
  for (; times > 0 && !sequence.empty(); --times) {
    check_size((all.size() + sequence.size()) * sizeof(sequence[0]));
    all.insert(all.end(), sequence.begin(), sequence.end());
  }
  return all;
}

bool less(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  if (left.is(kString) && right.is(kString)) return left.string() < right.string();
  if (left.is(kList) && right.is(kList)) {
    const auto [in_left, in_right] = std::ranges::mismatch(left.list(), right.list());
    return in_right != right.list().end() && (in_left == left.list().end() || less(*in_left, *in_right));
  }
  fail("{} and {} cannot be put in order", left.kind_name(), right.kind_name());
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(kString)) return whole.string().find(part.string()) != std::string::npos;
  if (whole.is(kMapping)) return part.is(kString) && whole.mapping().find(part.string()) != nullptr;
  return whole.is_defined() && std::ranges::find(whole.list(), part) != whole.list().end();
}

/// Where each character starts, and then the end.
std::vector<std::size_t> character_starts(std::string_view text) {
  std::vector<std::size_t> starts = {0};
  while (starts.back() < text.size())
    starts.push_back(starts.back() + first_character_size(text.substr(starts.back())));
  return starts;
}

}  // namespace

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return left.text() + right.text();
  if (left.is_number() && right.is_number()) return number_arithmetic(symbol, left, right);
  if (symbol == "+" && left.is(kString) && right.is(kString)) return left.string() + right.string();
  if (symbol == "+" && left.is(kList) && right.is(kList)) {
    List both = left.list();
    both.insert(both.end(), right.list().begin(), right.list().end());
    return both;
  }
  if (symbol == "*" && left.is_integral()) return arithmetic(symbol, right, left);
  if (symbol == "*" && left.is(kString)) return repeated(left.string(), right.integer());
  if (symbol == "*" && left.is(kList)) return repeated(left.list(), right.integer());
  fail("'{}' cannot be applied to {} and {}", symbol, left.kind_name(), right.kind_name());
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "<") return less(left, right);
  if (symbol == ">") return less(right, left);
  if (symbol == "<=") return !less(right, left);
  if (symbol == ">=") return !less(left, right);
  return contains(right, left) == (symbol == "in");
}

Value item(const Value& subject, const Value& key) {
  if (!subject.is_defined()) fail("an undefined value has no {}", key.repr());
  if (subject.is(kMapping) && key.is(kString)) return subject.mapping().get(key.string());
  if (subject.is(kNamespace) && key.is(kString)) return subject.attributes().get(key.string());
  if (!key.is_integral() || !(subject.is(kList) || subject.is(kString))) return {};

  const auto size = static_cast<std::int64_t>(length(subject));
  const std::int64_t at = key.integer() + (key.integer() < 0 ? size : 0);
  if (at < 0 || at >= size) return {};
  return subject.is(kList) ? subject.list()[at] : slice(subject, at, at + 1, nullptr);
}

Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  const auto size = static_cast<std::int64_t>(length(subject));
  const std::int64_t stride = step.is_given() ? std::clamp(step.integer(), -size - 1, size + 1) : 1;
  if (stride == 0) fail("the step of a slice is zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool low) {
    if (!given.is_given()) return low ? lowest : lowest + size;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, lowest + size);
  };
  const auto for_each_index = [&](const auto& visit) {
    const std::int64_t end = bound(stop, stride < 0);
    for (std::int64_t at = bound(start, stride > 0); stride > 0 ? at < end : at > end; at += stride) visit(at);
  };

  if (subject.is(kString)) {
    const std::vector<std::size_t> starts = character_starts(subject.string());
    std::string text;
    for_each_index([&](std::int64_t at) { text.append(subject.string(), starts[at], starts[at + 1] - starts[at]); });
    return text;
  }
  const List& all = subject.list();
  List items;
  for_each_index([&](std::int64_t at) { items.push_back(all[at]); });
  return items;
}

std::size_t length(const Value& value) {
  if (value.is(kString)) return character_starts(value.string()).size() - 1;
  if (value.is(kMapping)) return value.mapping().size();
  return value.is_defined() ? value.list().size() : 0;
}

}  // namespace varve::jinja
