#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

// What a template can call by name. Each throws Error for bad arguments.

namespace varve::jinja {

/// `subject | name(arguments)`. Throws for an unknown name.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);

/// `subject is name(arguments)`. Throws for an unknown name.
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

/// `subject.name(arguments)`, if strings or mappings have such a method.
std::optional<Value> call_method(std::string_view name, const Value& subject, const Arguments& arguments);

/// The global functions, all but `namespace`.
const Mapping& global_functions();

}  // namespace varve::jinja
