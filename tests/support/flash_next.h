#pragma once

#include "tiers/published_files.h"

namespace varve::testing {

/// Qwen3.8-Flash-Next IQ3_S.
inline ModelNeeds flash_next() { return flash_next_needs(4'176'458'240, 50'292'326'400); }

}  // namespace varve::testing
