#pragma once

// The attention of `llama` models: heads of 64, with no norms and no gate. The Attend op is built for heads of 256
// that have both, and is made to compute the same thing:
//  - each head is repeated four times, and norm weights of zero blank the repeats of queries and keys;
//  - an epsilon that dwarfs any mean square turns a norm into a constant factor, which its weights undo;
//  - every gate is held open.
// That spends four times the cache, on models small enough to afford it, and spares each device a second kernel.

#include <cstdint>
#include <vector>

#include "ops/attention.h"

namespace varve::plain {

inline constexpr int kHeadSize = 64;
inline constexpr int kRepeats = kAttentionHeadSize / kHeadSize;

inline constexpr float kRootEpsilon = 0x1p30F;
inline constexpr float kEpsilon = kRootEpsilon * kRootEpsilon;
inline constexpr float kQueryFactor = 2;  // the op divides scores by sqrt(256), not sqrt(64)
inline constexpr float kOpenGate = 32;    // its sigmoid rounds to 1

/// The weights with which the op's norm multiplies a head by `factor`.
inline std::vector<float> norm_weights(float factor) {
  std::vector<float> weights(kHeadSize, factor * kRootEpsilon);
  weights.resize(kAttentionHeadSize);
  return weights;
}

/// Row indices for CopyRows, over all the `heads` of a batch. `spread` pairs each query with the open gate, which is
/// the row before them all, and `gather` picks the first repeat of each result.
inline void write_indices(int heads, std::int32_t* spread, std::int32_t* gather) {
  for (int head = 0; head < heads; ++head) {
    *spread++ = 1 + head;
    *spread++ = 0;
    *gather++ = head * kRepeats;
  }
}

}  // namespace varve::plain
