#pragma once

// The projections of a narrow batch, built on TileProduct.

#include "gpu/kernels/tiling.h"
#include "ops/linear.h"

namespace varve::gpu {

/// Grid: the parts' blocks end to end. Within a part, the blocks that take the same tiles for other rows are adjacent.
struct ProjectArgs {
  struct Part {
    Tiling tiling;
    float* out;
    int32_t first_block;
    int32_t tiles;  // of a block
    int32_t block_rows;
    int32_t row_groups;
  };

  int32_t rows;
  int32_t adds;  // to what `out` holds
  int32_t count;
  Part parts[kMaxProjections];
};
inline constexpr Kernel<ProjectArgs> kProject{"project", kProductThreads, 2};
/// Its blocks take up to kMostQuads, and so unpack a weight once for them all.
inline constexpr Kernel<ProjectArgs> kProjectMany{"project_many", kProductThreads};

}  // namespace varve::gpu
