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

  HalfRows from_row(size_t row, size_t width) const { return {halves + row * width, scales + row}; }
};

/// Consecutive rows that meet the same weights: one block's share of an expert.
struct RowRun {
  const uint8_t* record;
  int32_t first;
  int32_t count;
};

/// out = weights * input on the matrix units, for wide batches. The parts share an input and a format.
/// Grid: the parts' strips end to end, `panels` times kPanelStrips a block; runs, or else `block_rows` rows; slices.
struct MatmulArgs {
  struct Part {
    Matrix matrix;  // with runs, its address is an offset in a record
    float* out;     // [slices, rows, matrix.rows]
    /// In place of a null `out`. The scales follow the input's, and leave room for 2,000 times a row's largest input.
    HalfRows halves;
  };

  HalfRows input;
  const int32_t* input_rows;  // if not null, row r reads this row of the input
  const RowRun* runs;
  int32_t rows;
  int32_t block_rows;
  int32_t panels;        // 1 if there are fewer than kLeastPanelGroups groups
  int32_t slice_groups;  // a slice sums only so many groups of columns; a multiple of kSpanGroups
  Codebook codebook;
  int32_t count;
  Part parts[kMaxProjections];
};

inline constexpr int kStripRows = 2 * kTileRows;  // of the matrix; a warp's share
inline constexpr int kPanelStrips = 8;
inline constexpr int kMatmulRows = 128;
inline constexpr int kLeastPanelGroups = 3;
inline constexpr int kSpanGroups = 8;  // whole blocks of every format

struct MatmulShared {
  static constexpr int kStages = 3;
  static constexpr int kStride = kGroupWeights + 8;  // the padding spreads a fragment's rows over all banks

  /// Half of a fragment. The gap lets rows that are neighbours in the matrix be written together.
  struct alignas(16) EightRows {
    Half rows[8][kStride];
    Half gap[16];
  };

  alignas(16) Half inputs[kStages][kMatmulRows][kStride];
  EightRows weights[kPanelStrips][kStripRows / 8];
  alignas(16) uint32_t codebook[kMaxCodebookWords];
  float scales[kMatmulRows];
};
static_assert(sizeof(MatmulShared) <= kPortableSharedBytes);

#define VARVE_MATMUL(name, ...) \
  inline constexpr Kernel<MatmulArgs> kMatmul##name{"matmul_" #name, kPanelStrips * kWarpLanes};
VARVE_FORMATS(VARVE_MATMUL)
#undef VARVE_MATMUL

}  // namespace varve::gpu
