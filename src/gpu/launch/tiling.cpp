#include "gpu/launch/tiling.h"

#include <algorithm>

#include "base/error.h"

namespace varve::gpu {

SharedShares::SharedShares(const CardInfo& card) {
  constexpr int kDriverBytes = 1024;  // of each block
  constexpr int kOverHalf = 4 * 1024;
  const auto half = static_cast<int>(card.unit_shared_bytes / 2);
  overlap = card.overlaps_launches && half > kPortableSharedBytes;
  large = overlap ? half + kOverHalf : static_cast<int>(card.max_shared_bytes);
  small = overlap ? half - kOverHalf - 3 * kDriverBytes : large;
}

int input_bytes(WeightType type, int columns) {
  return is_quantised(type) ? Int8Rows::pairs_in(columns) * int{sizeof(Int8Pair)} : columns * int{sizeof(float)};
}

Matrix some_columns(Matrix matrix, int first, int count) {
  matrix.data += static_cast<size_t>(first / kGroupWeights) * group_bytes(matrix.type);
  matrix.columns = count;
  return matrix;
}

Tiling fit_tiling(const Weights& weights, const TilingWish& wish) {
  const Matrix& matrix = weights.matrix;
  const int groups = chunk_groups(matrix.type);
  Tiling tiling{.weights = weights, .tile_chunks = ceil_div(matrix.groups(), groups)};
  tiling.chunk_bytes = groups * group_bytes(matrix.type);
  tiling.last_groups = matrix.groups() - (tiling.tile_chunks - 1) * groups;
  tiling.last_bytes = tiling.last_groups * group_bytes(matrix.type);
  tiling.last_step = matrix.tile_bytes - (tiling.tile_chunks - 1) * tiling.chunk_bytes;
  tiling.ring_chunks = ring_chunks(matrix.type);

  constexpr int kAllBanks = 128, kBankShift = 32;  // rows start in different banks
  tiling.posts_at = weights.codebook.size * int{sizeof(uint32_t)};
  tiling.input_at = tiling.posts_at + wish.warps * wish.post_bytes;
  tiling.input_bytes = input_bytes(matrix.type, matrix.columns);
  const int row_bytes = round_up(tiling.input_bytes, kAllBanks) + kBankShift;
  tiling.input_stride = wish.rows == 1 ? 0 : row_bytes;
  tiling.rings_at = round_up(tiling.input_at + held_rows(wish.rows) * row_bytes, kAllBanks);

  const int warps_that_fit = (wish.shared_bytes - tiling.rings_at) / tiling.ring_bytes();
  tiling.warps = std::clamp(warps_that_fit, 0, wish.warps) / wish.warp_step * wish.warp_step;
  return tiling;
}

Tiling make_tiling(const Weights& weights, const TilingWish& wish) {
  const Tiling tiling = fit_tiling(weights, wish);
  if (tiling.warps < 2) {
    fail("This model has a {} matrix of {} columns, which does not fit the card's shared memory. Use --device cpu.",
         info_of(weights.matrix.type).name, weights.matrix.columns);
  }
  return tiling;
}

}  // namespace varve::gpu
