#pragma once

#include <string_view>

#include "engine/load.h"

namespace varve::bench {

/// Times the ops whose names contain `only`, for a token, a window and a prompt chunk. It needs no model file.
void time_kernels(const LoadOptions& options, std::string_view only);

}  // namespace varve::bench
