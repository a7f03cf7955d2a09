#pragma once

#include "gpu/kernel.h"
#include "gpu/kernels/operand.h"
#include "ops/attention.h"

namespace varve::gpu {

inline constexpr int kStoreKvWarps = 4;

/// A tile of queries: the heads that share a KV head, of one token or, without a selection, of a few in a row.
inline constexpr int kTileQueries = 16;
/// A tile meets this many of its positions at a time.
inline constexpr int kStepPositions = 32;
inline constexpr int kAttendWarps = 4;
inline constexpr int kAttendThreads = kAttendWarps * kWarpLanes;
inline constexpr int kMaxAttendSplits = 2 * kWarpLanes;

struct AttendArgs {
  Attend op;
  int32_t tile_tokens;
  /// Blocks that share the positions of a tile. If there are several, each attends to its own as if they were all.
  int32_t splits;
  float* split_outputs;  // [rows, heads, splits, head_size], not gated
  float* split_weights;  // [rows, heads, splits]: the logarithm of the softmax's denominator
  Int8Rows int8_out;     // written with the merge
  /// The launch takes the tokens at these positions. No tile may span `first_position`.
  int32_t first_position = 0;
  int32_t end_position = INT32_MAX;
};

/// Rows are padded to put consecutive ones in different banks.
template <int kSize>
struct alignas(16) AttendShared {
  static constexpr int kHeadStride = kSize + 8;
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

/// The kernels for heads of `kSize`.
template <int kSize>
struct AttendKernels {
  static_assert(sizeof(AttendShared<kSize>) <= kPortableSharedBytes);

  constexpr AttendKernels(const char* store_name, const char* tile_name, const char* int8_tile_name,
                          const char* merge_name)
      : store{store_name, kStoreKvWarps * kWarpLanes},
        tile{tile_name, kAttendThreads, 4},
        int8_tile{int8_tile_name, kAttendThreads, 3},
        merge{merge_name, kSize} {}

  Kernel<Attend> store;          // a warp for each row and KV head
  Kernel<AttendArgs> tile;       // block (x, y, z) takes split z of a tile of KV head y
  Kernel<AttendArgs> int8_tile;  // the same for int8 pages
  Kernel<AttendArgs> merge;      // a block for each row and head
};

inline constexpr AttendKernels<64> kAttend64{"store_kv_64", "attend_tile_64", "attend_codes_64", "merge_splits_64"};
inline constexpr AttendKernels<128> kAttend128{"store_kv_128", "attend_tile_128", "attend_codes_128",
                                               "merge_splits_128"};
inline constexpr AttendKernels<256> kAttend256{"store_kv_256", "attend_tile_256", "attend_codes_256",
                                               "merge_splits_256"};

// A long run of tokens that read all their positions shares each step among far more queries. Two warps take 16.
inline constexpr int kDenseQueries = 96;
inline constexpr int kDenseWarps = 2 * kDenseQueries / 16;

union alignas(16) DenseShared {
  static constexpr int kHeadStride = AttendShared<kAttentionHeadSize>::kHeadStride;

  Half queries[kDenseQueries][kHeadStride];  // on their way to registers
  struct {
    Half keys[kStepPositions][kHeadStride];
    Half values[kStepPositions][kHeadStride];
    // Over each warp's dimensions, as its lanes hold them.
    float scores[kDenseWarps][kStepPositions / 8][kWarpLanes][4];
  } step;
};
static_assert(sizeof(DenseShared) <= kPortableSharedBytes);

// Their grid is that of `tile`.
inline constexpr Kernel<AttendArgs> kAttendDense{"attend_dense", kDenseWarps* kWarpLanes};
inline constexpr Kernel<AttendArgs> kAttendDenseCodes{"attend_dense_codes", kDenseWarps* kWarpLanes};

}  // namespace varve::gpu
