#pragma once

#include <string_view>

#include "text/jinja/value.h"

// Python's operators. Strings are indexed by character.

namespace varve::jinja {

/// `symbol` is one of + - * / // % ** and ~.
Value arithmetic(std::string_view symbol, const Value& left, const Value& right);

/// `symbol` is one of == != < <= > >= `in` and `not in`.
bool compare(std::string_view symbol, const Value& left, const Value& right);

/// `subject[key]` and `subject.key`: undefined if there is none, and an error only if the subject is undefined.
Value item(const Value& subject, const Value& key);

Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

std::size_t length(const Value& value);

}  // namespace varve::jinja
