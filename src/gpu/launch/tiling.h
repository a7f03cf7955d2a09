#pragma once

#include "gpu/driver.h"
#include "gpu/kernels/tiling.h"

namespace varve::gpu {

/// Where launches overlap, a card places blocks wherever there is room, and a multiprocessor with two of a launch takes
/// twice as long. So a block of a long launch asks for just over half of the shared memory, and any other block for no
/// more than is then left.
struct SharedShares {
  int large;
  int small;
  bool overlap;

  explicit SharedShares(const CardInfo& card);

  int of_large(int needed) const { return overlap ? large : needed; }
};

struct TilingWish {
  int rows;   // of input that the block holds
  int warps;  // of the block; fewer do the work if shared memory is short, by multiples of `warp_step`
  int shared_bytes;
  int warp_step = 1;
  int post_bytes = sizeof(WarpPost<1>);
};

/// For the matrix's `columns`, which may be fewer than its tiles hold. It has as many warps as fit, perhaps none.
Tiling fit_tiling(const Weights& weights, const TilingWish& wish);

/// The same, but throws if not even two warps fit.
Tiling make_tiling(const Weights& weights, const TilingWish& wish);

/// Kernels read rows in pairs. A single one is read twice, and so takes no more room.
inline int held_rows(int rows) { return rows == 1 ? 1 : round_up(rows, 2); }

/// Of shared memory, for one input row.
int input_bytes(WeightType type, int columns);

Matrix some_columns(Matrix matrix, int first, int count);

}  // namespace varve::gpu
