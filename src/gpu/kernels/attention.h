#pragma once

#include "gpu/kernel.h"
#include "ops/attention.h"

namespace varve::gpu {

inline constexpr int kStoreKvWarps = 4;

/// A warp for each row and KV head.
inline constexpr Kernel<Attend> kStoreKv{"store_kv", kStoreKvWarps* kWarpLanes};

/// A tile of queries: the heads that share a KV head, of one token or, without a selection, of a few in a row.
inline constexpr int kTileQueries = 16;
/// A tile meets this many of its positions at a time.
inline constexpr int kStepPositions = 32;
inline constexpr int kAttendWarps = 4;
inline constexpr int kMaxAttendSplits = 2 * kWarpLanes;

struct AttendArgs {
  Attend op;
  int32_t tile_tokens;
  /// Blocks that share the positions of a tile. If there are several, each attends to its own as if they were all.
  int32_t splits;
  float* split_outputs;  // [rows, heads, splits, 256], not gated
  float* split_weights;  // [rows, heads, splits]: the logarithm of the softmax's denominator
};

/// Rows are padded to put consecutive ones in different banks.
struct alignas(16) AttendShared {
  static constexpr int kHeadStride = kAttentionHeadSize + 8;
  static constexpr int kStepStride = kStepPositions + 8;

  Half keys[kStepPositions][kHeadStride];
  Half values[kStepPositions][kHeadStride];
  union {
    Half queries[kTileQueries][kHeadStride];                // on their way to registers
    float scores[kAttendWarps][kTileQueries][kStepStride];  // over each warp's dimensions
  };
  Half weights[kTileQueries][kStepStride];
  float factors[kTileQueries];  // by which the sums so far are to be multiplied
};
static_assert(sizeof(AttendShared) <= kPortableSharedBytes);

/// Block (x, y, z) takes split z of a tile of KV head y.
inline constexpr Kernel<AttendArgs> kAttendTile{"attend_tile", kAttendWarps* kWarpLanes, 4};

/// A block for each row and head.
inline constexpr Kernel<AttendArgs> kMergeSplits{"merge_splits", kAttentionHeadSize};

}  // namespace varve::gpu
