#pragma once

#include <algorithm>

#include "ops/device.h"

namespace varve {

// Outside the model, a checkpoint is a row of parts. Each but the last holds the pages of kPartTokens tokens, and
// serves any checkpoint of the same model whose text agrees as far as `tokens_behind_part`. The last holds all the
// rest.

inline constexpr int kPartTokens = 16 * kPageTokens;

/// The draft layer's pages lag up to kNarrowRows behind the trunk's.
constexpr int last_part(int length) { return std::max(length - kNarrowRows, 0) / kPartTokens; }
/// A cell of the draft layer reads the token after its own.
constexpr int tokens_behind_part(int part) { return (part + 1) * kPartTokens + 1; }

}  // namespace varve
