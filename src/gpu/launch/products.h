#pragma once

#include <map>
#include <span>

#include "gpu/kernels/matmul.h"
#include "gpu/kernels/project.h"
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
  /// For a wide op whose input is at hand as halves.
  void project_wide(const Project& op, const HalfRows& input);

  // Narrow batches.

  /// `input` for these parts: the last launch's int8 copy if there is one, or else a new one in scratch memory.
  Operand operand(const float* input, int rows, std::span<const Projection> parts);
  void project_narrow(const Operand& input, int rows, std::span<const Projection> parts);

  // Wide batches.

  HalfRows take_half_rows(int rows, int width);
  void to_halves(const float* input, int rows, int width, const HalfRows& out);
  /// The same into scratch memory, which it takes.
  HalfRows as_halves(const float* input, int rows, int width);

  /// Which rows a wide product takes: the first `rows`, or those of `runs` on the card.
  struct Rows {
    int rows;
    std::span<const RowRun> runs;
    const int32_t* input_rows;
  };
  /// Into how many slices to cut the columns, so that every multiprocessor has a block.
  int slices_for(int rows, const Matrix& matrix) const;
  /// One launch for each format among the parts. Parts without rows are skipped.
  void matmul(const HalfRows& input, const Rows& rows, std::span<const MatmulArgs::Part> parts, int slices = 1);

 private:
  void project_columns(const Operand& input, int rows, std::span<const Projection> parts, int first, int columns);

  Queue& queue_;
  std::map<WeightType, Codebook> codebooks_;
};

}  // namespace varve::gpu
