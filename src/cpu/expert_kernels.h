#pragma once

#include <functional>
#include <span>
#include <vector>

#include "cpu/instruction_set.h"
#include "cpu/matrix_products.h"
#include "cpu/shares.h"
#include "ops/accelerator.h"

namespace varve::cpu {

/// Computes experts on the host, each split among all the pool's threads. Quantised matrices meet int8 activations, as
/// on a card. One thread uses it at a time; it allocates only for a larger job than any before.
///
/// A call is one job of three steps: quantising the inputs, gate and up, and down. Each thread reads ahead through its
/// share of all the weights from the start, so memory stays busy while threads wait for each other between steps.
class ExpertKernels {
 public:
  explicit ExpertKernels(WorkerPool& pool, InstructionSet cap = InstructionSet::kAvx512);

  /// Fills every `out`. `misses` is sorted by expert. It throws only what the bank's store does.
  void compute(const ExpertBank& bank, std::span<const Miss> misses);

  /// The same, where a miss of expert number `bank.experts` means `shared`.
  void compute(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses);

  /// For a bank without a store. The caller does `chore` before it joins the workers, and throws what that does.
  void compute_beside(const ExpertBank& bank, std::span<const Miss> misses, const std::function<void()>& chore);

 private:
  /// Consecutive misses of one expert, no more than a tile kernel takes.
  struct Run {
    FeedForward weights;
    int first;
    int count;
    int first_hidden_tile;  // among the gate and up tiles of all runs
  };

  /// An item of the second or third step.
  struct Tile {
    const Run* run;
    const Matrix* matrix;
    int index;

    ReadAhead::Stretch bytes() const { return {matrix->tile(index), static_cast<std::size_t>(matrix->tile_bytes)}; }
  };

  /// How many of the tiles behind a group of hidden values are finished. It is zero between calls.
  struct alignas(kLineBytes) Tally {
    int tiles;
  };

  struct alignas(kLineBytes) HiddenGroup {
    float values[kGroupWeights];
  };

  void compute_from_store(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses);
  void compute_at_hand(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses);
  void plan(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses);
  const std::uint8_t* record_of(const ExpertBank& bank, int expert) const {
    return bank.store == nullptr ? bank.record(expert) : held_[expert];
  }
  void plan_runs(const ExpertBank& bank, const FeedForward& shared);
  void plan_operands();

  void work(int thread);
  /// These write out what a thread's share reads, and return the end of the list.
  ReadAhead::Stretch* list_hidden(int thread, ReadAhead::Stretch* out) const;
  ReadAhead::Stretch* list_down(int thread, ReadAhead::Stretch* out) const;
  Tile hidden_tile(int item) const;
  Tile down_tile(int item) const;
  /// These return a row of groups for each distinct input.
  const QuantisedGroup* quantise_alone(int thread);
  const QuantisedGroup* quantise_together(int thread, ReadAhead& ahead);
  void multiply(const Tile& tile, const Operand* operands, ReadAhead* ahead, TileSums* sums) const;
  void multiply_hidden(int item, const QuantisedGroup* inputs, ReadAhead* ahead);
  void multiply_down(int item, ReadAhead* ahead);

  WorkerPool& pool_;
  const Kernels& kernels_;

  std::vector<const std::uint8_t*> held_;  // by expert, of a bank with a store
  std::span<const Miss> misses_;
  std::vector<Run> runs_;
  std::vector<const float*> distinct_inputs_;
  std::vector<int> input_rows_;   // for each miss, which of those is its own
  std::vector<Operand> hiddens_;  // for each miss
  bool private_inputs_ = false;
  int input_groups_ = 0;      // in a row
  int hidden_groups_ = 0;     // in the widest row
  int hidden_tiles_ = 0;      // in all runs
  int down_tiles_ = 0;        // in each run
  int thread_stretches_ = 0;  // room for each thread's list

  Workspace<QuantisedGroup> quantised_inputs_;
  Workspace<TileSums> gates_and_ups_;
  Workspace<Tally> tallies_;
  Workspace<HiddenGroup> hidden_;
  Workspace<QuantisedGroup> quantised_hidden_;
  Workspace<ReadAhead::Stretch> stretches_;

  Shares input_shares_;
  Shares hidden_shares_;
  Shares down_shares_;
};

}  // namespace varve::cpu
