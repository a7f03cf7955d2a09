#pragma once

#include "gpu/kernel.h"
#include "ops/attention.h"

namespace varve::gpu {

inline constexpr int kMaxIndexHeads = 4;
inline constexpr int kMaxBlockBudget = 2048;

struct PrepareIndexArgs {
  SelectBlocks op;
  Half* queries;  // [rows, heads, 128], normalised and rotated; null if no row can have more blocks than the budget
};

/// A block for each row. It stores the block key that the row completes, the state if the row ends its segment, and
/// either the row's selection, if every block fits the budget, or its queries. One warp does each of the first two.
inline constexpr Kernel<PrepareIndexArgs> kPrepareIndex{"prepare_index", (2 + kMaxIndexHeads) * kWarpLanes};

/// The scores of rows [first_row, end_row). Rows whose blocks all fit the budget are left out.
struct ScoreArgs {
  SelectBlocks op;
  int32_t first_row;
  int32_t end_row;
  int32_t stride;  // a multiple of kPickRun pages
  int32_t stub_offset;
  const Half* queries;
  float* scores;      // [end_row - first_row, stride], and zeros to the end of a row's last page
  float* page_bests;  // [end_row - first_row, stride / kPageBlocks]: the highest score in each page
};

inline constexpr int kScoreTokens = 16;
inline constexpr int kScoreWarps = 8;

struct alignas(16) ScoreShared {
  static constexpr int kStride = kIndexHeadSize + 8;  // puts consecutive rows in different banks

  Half queries[kMaxIndexHeads][kScoreTokens][kStride];
  Half keys[kScoreWarps][kPageBlocks][kStride];
  float scores[kScoreWarps][kScoreTokens][kPageBlocks + 4];
};
static_assert(sizeof(ScoreShared) <= kPortableSharedBytes);

/// Block (x, y) takes run y of up to kScoreTokens tokens. The warps of all x share out its pages.
inline constexpr Kernel<ScoreArgs> kScoreBlocks{"score_blocks", kScoreWarps* kWarpLanes, 3};

inline constexpr int kPickWarps = 16;
/// A thread holds this many consecutive scores.
inline constexpr int kPickRun = kPageBlocks;

struct alignas(16) PickShared {
  static constexpr int kBins = 4 * kPickWarps * kWarpLanes;

  int32_t histogram[kBins];
  int32_t warp_totals[kPickWarps];
  int32_t chosen_bin;
  int32_t wanted_from_bin;  // 0 for all
  int32_t best_pages[kMaxBlockBudget];
};

/// A block for each row turns its scores into its selection.
inline constexpr Kernel<ScoreArgs> kPickBlocks{"pick_blocks", kPickWarps* kWarpLanes, 2};

}  // namespace varve::gpu
