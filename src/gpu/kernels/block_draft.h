#pragma once

#include "gpu/kernel.h"
#include "gpu/kernels/operand.h"
#include "gpu/kernels/sample.h"
#include "ops/block_draft.h"

namespace varve::gpu {

inline constexpr int kDraftThreads = 256;
inline constexpr int kDraftWarps = kDraftThreads / kWarpLanes;

/// An op whose output is the input of a narrow product.
template <class Op>
struct Rounded {
  Op op;
  Int8Rows int8_out;
};

// A thread takes four columns; the grid's y is the row.
inline constexpr Kernel<TapResidual> kTapResidual{"tap_residual", kDraftThreads};
inline constexpr Kernel<Rounded<Convolve>> kConvolve{"convolve", kDraftThreads};
/// A block a row. It has many threads, since a few rows leave most of the card idle.
inline constexpr Kernel<Rounded<ConvolvedRead>> kConvolvedRead{"convolved_read", 640};
/// A warp a head; the grid's y is the row, and its z the layer.
inline constexpr Kernel<StoreCells> kStoreCells{"store_cells", kDraftThreads};

// Attention is cut into splits so short that each is one step, and so many that they fill the card. Split 0 is the
// block's own rows, and the others go back from its last cell.

inline constexpr int kSplitEntries = 64;
inline constexpr int kSplitQueries = 32;

struct SplitShared {
  static constexpr int kHeadStride = kCellHeadSize + 8, kEntryStride = kSplitEntries + 8;  // against bank conflicts

  Half keys[kSplitEntries][kHeadStride];
  Half values[kSplitEntries][kHeadStride];
  Half queries[kSplitQueries][kHeadStride];
  Half weights[kSplitQueries][kEntryStride];
  float scores[kSplitQueries][kEntryStride];
};

struct AttendBlocksArgs {
  AttendBlocks op;
  float* split_outputs;  // [rows, heads, splits, kCellHeadSize], each normalised by itself
  float* split_weights;  // [rows, heads, splits]: the logarithms of their denominators
  Int8Rows int8_out;

  VARVE_INLINE static constexpr int splits_for(int cells) { return 1 + ceil_div(cells, kSplitEntries); }
  VARVE_INLINE constexpr int splits() const { return splits_for(op.window - 1); }
  VARVE_INLINE constexpr int group() const { return op.heads / op.ring.kv_heads; }
  /// Of the queries that one block has for one KV head.
  VARVE_INLINE constexpr int tiles() const { return ceil_div(op.rows.length * group(), kSplitQueries); }
};

/// The grid is splits x (KV heads x tiles) x blocks.
inline constexpr Kernel<AttendBlocksArgs> kAttendCells{"attend_cells", kDraftThreads, 2};
/// The grid is heads x rows. Each warp takes some of the splits.
inline constexpr Kernel<AttendBlocksArgs> kMergeCells{"merge_cells", kDraftThreads};

struct MergeShared {
  float sums[kDraftWarps][kCellHeadSize];
  float totals[kDraftWarps];
};

inline constexpr int kSieveLaneItems = 8;
inline constexpr int kSieveItems = kSieveLaneItems * kDraftThreads;

/// A block keeps the kCandidates highest of its items. Each launch sifts what the one before has kept, until a row has
/// just one block.
struct SieveArgs {
  FindCandidates op;
  int32_t items;        // of a row
  const RankKey* keys;  // [rows, items]; null for the logits
  RankKey* kept;        // [rows, blocks, kCandidates]
};
inline constexpr Kernel<SieveArgs> kSiftCandidates{"sift_candidates", kDraftThreads, 4};

}  // namespace varve::gpu
