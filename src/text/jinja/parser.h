#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace varve::jinja {

/// Throws Error with a line number.
Body parse(std::string_view source);

}  // namespace varve::jinja
