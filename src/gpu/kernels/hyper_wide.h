#pragma once

#include "gpu/kernels/rows.h"

namespace varve::gpu {

/// What comes before, between and after the two products of a wide hyper-connection read.
struct WideHyperArgs {
  HyperRead op;
  Half* normalised;  // [rows, streams, width]
  int32_t slices;
  float* low_rank;     // [slices, rows, rank]
  float* injected;     // [slices, rows, streams]
  HalfRows activated;  // [rows, rank]
  HalfRows gates;      // [rows, streams, width], before the sigmoid
};
inline constexpr Kernel<WideHyperArgs> kNormaliseStreams{"normalise_streams", kRowThreads};  // a block a stream
inline constexpr Kernel<WideHyperArgs> kActivateRank{"activate_rank", kRowThreads};          // a warp a row
inline constexpr Kernel<WideHyperArgs> kMixStreams{"mix_streams", 320};                      // a block a row

}  // namespace varve::gpu
