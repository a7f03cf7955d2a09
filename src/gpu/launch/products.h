#pragma once

#include <map>
#include <span>

#include "gpu/kernels/matmul.h"
#include "gpu/kernels/matvec.h"
#include "gpu/kernels/rows.h"
#include "gpu/queue.h"
#include "ops/device.h"

namespace varve::gpu {

/// Launches matrix products, and keeps the formats' codebooks on the card for them.
class Products {
 public:
  explicit Products(Queue& queue);

  Queue& queue() const { return queue_; }
  Codebook codebook(const Matrix& matrix) const;
  Weights weights(const Matrix& matrix) const { return {matrix, codebook(matrix)}; }

  void project(const Project& op);

  // Narrow batches.

  /// A block takes 1 << tile_shift tiles: as few as let the card hold all blocks at once.
  int tile_shift(int tiles) const;
  static int blocks(const Matrix& matrix, int tile_shift) { return ceil_div(matrix.tiles(), 1 << tile_shift); }
  /// How many blocks share out `rows` input rows.
  static int row_groups(int rows) { return ceil_div(rows, kMatvecRows); }

  template <class Args>
  void matvec(const MatvecKernels<Args>& kernels, int rows, Grid grid, const Args& args) {
    if (rows == 1) return queue_.launch(kernels.one, grid, sizeof(MatvecShared<1>), args);
    queue_.launch(kernels.few, grid, sizeof(MatvecShared<kMatvecRows>), args);
  }

  // Wide batches.

  HalfRows take_half_rows(int rows, int width);
  void to_halves(const ToHalvesArgs& args);
  /// The same into scratch memory, for a plain copy.
  HalfRows to_halves(const float* input, int rows, int width);

  /// Which rows a wide product takes: the first `rows`, or those of `runs` on the card.
  struct Rows {
    int rows;
    std::span<const RowRun> runs;
    const int32_t* input_rows;
  };
  /// One launch for each format among the parts. Parts without rows are skipped.
  void matmul(const HalfRows& input, const Rows& rows, std::span<const Projection> parts);

 private:
  void project_narrow(const Project& op);

  Queue& queue_;
  std::map<WeightType, Codebook> codebooks_;
};

}  // namespace varve::gpu
