#pragma once

#include "gpu/kernel.h"
#include "gpu/kernels/operand.h"
#include "gpu/kernels/weights.h"

namespace varve::gpu {

/// The input rows of a narrow product come in quads. A block takes one, except in the kernels for many rows.
inline constexpr int kQuadRows = 4;
inline constexpr int kMostQuads = 4;
/// Such a block takes half of a multiprocessor's registers, which leaves room for the next kernel's.
inline constexpr int kProductWarps = 12;
inline constexpr int kProductThreads = kProductWarps * kWarpLanes;

/// Of a whole tile.
constexpr int group_bytes(WeightType type) {
  return kTileRows * kGroupWeights * info_of(type).block_bytes / info_of(type).block_weights;
}

inline constexpr int kFloatChunkBytes = 2048;
/// A warp's share of shared memory holds three chunks of up to this size, or two larger ones.
inline constexpr int kSmallChunkBytes = 2400;

/// A tile's columns are cut into chunks: whole blocks of the format, and enough to keep every lane of a warp busy.
constexpr int chunk_groups(WeightType type) {
  if (!is_quantised(type)) return kFloatChunkBytes / group_bytes(type);
  return info_of(type).block_weights == 8 * kGroupWeights || 8 * group_bytes(type) <= kSmallChunkBytes ? 8 : 4;
}

constexpr int ring_chunks(WeightType type) {
  return chunk_groups(type) * group_bytes(type) <= kSmallChunkBytes ? 3 : 2;
}

inline constexpr int kMaxChunkBytes = chunk_groups(WeightType::Q6_K) * group_bytes(WeightType::Q6_K);

/// How a block goes through some columns of a matrix, and where it keeps what in shared memory.
///
/// Each warp takes a run of chunks, which may span tiles, and streams them through a ring of its own. Shared memory has
/// the codebook, each warp's post, the input, and the rings.
struct Tiling {
  Weights weights;
  InputRows input;  // unless the kernel computes it
  int32_t warps;

  int32_t tile_chunks;
  int32_t chunk_bytes;
  int32_t last_groups;  // of a tile's last chunk
  int32_t last_bytes;
  int32_t last_step;  // from there to the next tile's first

  int32_t posts_at;
  int32_t input_at;
  int32_t input_bytes;  // of a row
  int32_t input_stride;
  int32_t rings_at;
  int32_t ring_chunks;

  VARVE_INLINE constexpr int ring_bytes() const { return ring_chunks * chunk_bytes; }
  VARVE_INLINE constexpr int end_of_shared() const { return rings_at + warps * ring_bytes(); }
  VARVE_INLINE constexpr bool quantised() const { return is_quantised(weights.matrix.type); }
};

/// What a warp has in shared memory besides its ring.
template <int kQuads>
struct alignas(16) WarpPost {
  float handed[kQuads][kWarpLanes][2];  // to the warp before it
  uint64_t arrived[3];                  // for each place in the ring
};

}  // namespace varve::gpu
