#pragma once

// The ops of an image encoder, beside Device::project. Its rows are patches. Where a matrix needs more columns than a
// row has values, the row is `stride` long and ends in zeros.

#include "base/portable.h"

namespace varve {

inline constexpr int kColours = 3;
inline constexpr int kMergeSide = 2;  // so many patches across and down make a token
inline constexpr int kMergedPatches = kMergeSide * kMergeSide;

/// Patches are numbered token by token in reading order, and likewise within a token.
struct PatchGrid {
  int32_t rows;
  int32_t columns;

  VARVE_INLINE constexpr int patches() const { return rows * columns; }
  VARVE_INLINE constexpr int row_of(int patch) const {
    return patch / (kMergeSide * columns) * kMergeSide + patch % kMergedPatches / kMergeSide;
  }
  VARVE_INLINE constexpr int column_of(int patch) const {
    return patch % (kMergeSide * columns) / kMergedPatches * kMergeSide + patch % kMergeSide;
  }
};

/// Gives each patch its pixels, as (byte / 255 - mean) / deviation, and its learnt position: the table, stretched over
/// the grid corner to corner and sampled bilinearly.
struct CutPatches {
  PatchGrid grid;
  int32_t side;  // of a patch, in pixels
  float mean[kColours];
  float deviation[kColours];
  const uint8_t* picture;  // [grid.rows * side, grid.columns * side, kColours]
  int32_t table_side;
  int32_t width;
  const float* table;  // [table_side, table_side, width]
  float* pixels;       // [patches, kColours, side, side]
  float* positions;    // [patches, width]
};

/// residual += added + added_bias;  out = rms(residual - its mean) * weight + bias.
struct AddAndNorm {
  int32_t rows;
  int32_t width;
  int32_t stride;
  float epsilon;
  float* residual;  // [rows, width], as is `added`
  const float* added;
  const float* added_bias;
  const float* weight;
  const float* bias;
  float* out;  // [rows, stride]
};

/// values = gelu(values + bias), with erf if `exact`, and else by the formula with tanh.
struct Gelu {
  int32_t rows;
  int32_t width;
  bool exact;
  const float* bias;
  float* values;
};

/// Every patch attends to all:  out = softmax(<rope(q), rope(k_j)> / sqrt(head_size)) v,  once `bias` is added to q, k
/// and v. rope turns the pairs (i, i + head_size / 2): the first half of them by the patch's row, and the others by its
/// column.
struct AttendPatches {
  PatchGrid grid;
  int32_t heads;
  int32_t head_size;  // a multiple of 4
  int32_t stride;
  const float* qkv;    // [patches, 3, heads, head_size]
  const float* bias;   // [3, heads, head_size]
  const float* turns;  // [each row or column number, head_size / 4, 2]: a cosine and a sine
  float* out;          // [patches, stride]

  /// The cosine and the sine for pair i.
  VARVE_INLINE const float* turn(int patch, int i) const {
    const int quarter = head_size / 4;
    return turns + 2 * ((i < quarter ? grid.row_of(patch) : grid.column_of(patch)) * quarter + i % quarter);
  }
};

class VisionOps {
 public:
  virtual ~VisionOps() = default;

  virtual void cut_patches(const CutPatches& op) = 0;
  virtual void add_and_norm(const AddAndNorm& op) = 0;
  virtual void gelu(const Gelu& op) = 0;
  virtual void attend_patches(const AttendPatches& op) = 0;
};

}  // namespace varve
