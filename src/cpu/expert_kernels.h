#pragma once

#include <span>
#include <vector>

#include "cpu/instruction_set.h"
#include "cpu/matrix_products.h"
#include "ops/accelerator.h"

namespace varve::cpu {

/// Computes experts on the host, each split among all the pool's threads. Quantised matrices meet int8 activations, as
/// on a card. One thread uses it at a time; it allocates only for a larger job than any before.
class ExpertKernels {
 public:
  explicit ExpertKernels(WorkerPool& pool, InstructionSet cap = InstructionSet::kAvx512);

  /// Fills every `out`. `misses` is sorted by expert.
  void compute(const ExpertBank& bank, std::span<const Miss> misses);

  /// The same, where a miss of expert number `bank.experts` means `shared`.
  void compute(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses);

 private:
  /// Consecutive misses of one expert.
  struct Run {
    FeedForward weights;
    std::size_t first;
    std::size_t count;
  };

  void quantise_inputs(std::span<const Miss> misses, int width);

  WorkerPool& pool_;
  const Kernels& kernels_;
  MatrixProducts products_;
  std::vector<Run> runs_;
  std::vector<const float*> distinct_inputs_;
  std::vector<Operand> operands_;
  Workspace<float*> outs_;
  Workspace<float> hidden_;
  Workspace<QuantisedGroup> groups_;
};

}  // namespace varve::cpu
