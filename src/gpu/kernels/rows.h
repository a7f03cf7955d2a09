#pragma once

// Kernels that go through rows of activations once.

#include "gpu/kernels/link.h"
#include "gpu/kernels/matmul.h"
#include "gpu/kernels/operand.h"
#include "ops/linear.h"
#include "ops/residual.h"

namespace varve::gpu {

inline constexpr int kRowThreads = 256;
inline constexpr int kRowWarps = kRowThreads / kWarpLanes;

/// From mapped host memory, without queueing behind the copy engine's long transfers. A thread a word.
struct FetchWordsArgs {
  const uint32_t* from;
  uint32_t* to;
  int32_t words;
  LinkLimit* link_limit;
};
inline constexpr Kernel<FetchWordsArgs> kFetchWords{"fetch_words", kRowThreads};

// A block a row.
inline constexpr Kernel<CopyRows> kCopyRows{"copy_rows", kRowThreads};
inline constexpr Kernel<ResidualWrite> kResidualWrite{"residual_write", kRowThreads};
inline constexpr Kernel<NormRead> kNormRead{"norm_read", kRowThreads};

/// The same for a narrow batch, whose rows stay in registers and are rounded on the way.
struct ShortNormArgs {
  NormRead op;
  Int8Rows int8_out;
};
inline constexpr int kRowSweep = 4 * kRowThreads;  // the columns that a block takes at once
inline constexpr int kShortNormSweeps = 6;
inline constexpr Kernel<ShortNormArgs> kShortNorm{"short_norm", kRowThreads};

// In these two a block takes one sweep; the grid's y is the row.

struct SwiGluArgs {
  SwiGlu op;
  Int8Rows int8_out;
};
inline constexpr Kernel<SwiGluArgs> kSwiGlu{"swiglu", kRowThreads};

/// Prepares the input of a narrow product.
struct ToInt8Args {
  const float* input;
  Int8Rows out;
};
inline constexpr Kernel<ToInt8Args> kToInt8{"to_int8", kRowThreads};

// These prepare the input of a wide product.

struct ToHalvesArgs {
  int32_t rows;
  int32_t width;
  const float* input;
  HalfRows out;
};
inline constexpr Kernel<ToHalvesArgs> kToHalves{"to_halves", kRowThreads};  // a warp a row
/// A block a row. Each is read twice, and this keeps those under way within the cache.
inline constexpr Kernel<ToHalvesArgs> kLongToHalves{"long_to_halves", kRowThreads};

/// out = silu(gate) * up. A warp a row.
struct GateHiddenArgs {
  int32_t rows;
  int32_t width;
  HalfRows gate;
  HalfRows up;
  HalfRows out;
};
inline constexpr Kernel<GateHiddenArgs> kGateHidden{"gate_hidden", kRowThreads};

}  // namespace varve::gpu
