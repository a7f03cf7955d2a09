#pragma once

#include "gpu/kernel.h"
#include "ops/ngram.h"

namespace varve::gpu {

/// U_s = gate * value, and n_s = normed * value * convolution_norm_s. So neither needs to be stored.
struct NgramFactors {
  float gate;
  float normed;
};

struct NgramArgs {
  NgramMix op;
  NgramFactors* factors;  // [rows, streams]
};

/// Finds the factors. The grid is (rows, streams).
inline constexpr Kernel<NgramArgs> kNgramGates{"ngram_gates", 256};
inline constexpr int kNgramGatesSharedBytes = kNgramGates.threads / kWarpLanes * 4 * sizeof(float);

/// Updates the residual and the state. The grid's x counts the batch's rows and then each segment's rows of history;
/// its y counts runs of kNgramBlockChannels.
inline constexpr Kernel<NgramArgs> kNgramAdd{"ngram_add", 256};
inline constexpr int kNgramBlockChannels = 4 * kNgramAdd.threads;

}  // namespace varve::gpu
