#pragma once

#include "gpu/kernel.h"
#include "gpu/kernels/weights.h"
#include "ops/linear.h"

namespace varve::gpu {

/// Activations as the matrix units take them: value = halves[row][column] * scales[row]. The scale keeps outliers
/// within f16; null means 1.
struct HalfRows {
  Half* halves;
  float* scales;
};

/// Consecutive rows that meet the same weights: one block's share of an expert.
struct RowRun {
  const uint8_t* record;
  int32_t first;
  int32_t count;
};

/// out = weights * input on the matrix units, for wide batches. The parts share an input and a format.
/// Grid: strips of the parts end to end, kMatmulStrips a block; by runs, or else by kMatmulRows rows.
struct MatmulArgs {
  struct Part {
    Matrix matrix;  // with runs, its address is an offset in a record
    float* out;     // [rows, matrix.rows]
  };

  HalfRows input;
  const int32_t* input_rows;  // if not null, row r reads this row of the input
  const RowRun* runs;
  int32_t rows;
  Codebook codebook;
  int32_t count;
  Part parts[kMaxProjections];
};

inline constexpr int kStripRows = 2 * kTileRows;  // of the matrix; a warp's share
inline constexpr int kMatmulStrips = 8;
inline constexpr int kMatmulRows = 128;

struct MatmulShared {
  static constexpr int kStages = 3;
  static constexpr int kStride = kGroupWeights + 8;  // the padding spreads a fragment's rows over all banks

  alignas(16) Half inputs[kStages][kMatmulRows][kStride];
  alignas(16) Half weights[kMatmulStrips][kStripRows][kStride];
  alignas(16) uint32_t codebook[kMaxCodebookWords];
  float scales[kMatmulRows];
};
static_assert(sizeof(MatmulShared) <= kPortableSharedBytes);

#define VARVE_MATMUL(name, ...) \
  inline constexpr Kernel<MatmulArgs> kMatmul##name{"matmul_" #name, kMatmulStrips * kWarpLanes};
VARVE_FORMATS(VARVE_MATMUL)
#undef VARVE_MATMUL

}  // namespace varve::gpu
