#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/log.h"
#include "model/block_layers.h"
#include "model/selector.h"
#include "model/sequence.h"
#include "tiers/residence.h"

namespace varve {

/// Keeps a block drafter's cells in step with the trunk, and drafts from them.
///
/// The trunk's pass leaves taps of some of its rows, and their cells enter each sequence's ring right after it. Those
/// of tokens that are rewound are simply written over. Checkpoints share a ring until the sequence next writes to it.
class BlockDrafter {
 public:
  struct Start {
    const DraftMemory* memory;
    int length;
    TokenId next;
  };

  /// A run that the trunk reads. Its last `cells` rows get one each.
  struct TrunkRun {
    DraftMemory* memory;
    int start;
    int rows;
    int cells;
  };

  /// Loads the drafter into a residence that is not open yet. It shares the embedding of `trunk_file`, and the trunk's
  /// `output`. The files and `sizes` outlive it.
  BlockDrafter(const ModelFile& trunk_file, const ModelFile& draft_file, const BlockSizes& sizes, const Matrix& output,
               Residence& residence, cpu::WorkerPool& pool, const Progress& progress);

  std::size_t state_bytes() const { return ring_of(config_).bytes(); }
  DraftMemory start();

  /// For each run, how many of its last rows are worth a cell.
  std::vector<int> cells_for(std::span<const TokenRun> batch) const;
  /// Before the trunk's pass: takes all the memory that `follow` will need, and returns its workspace's size.
  std::size_t prepare(std::span<const TrunkRun> runs);
  /// After it. `taps` is on the device, and has the rows that get cells. A narrow batch is not waited for.
  void follow(std::span<const TrunkRun> runs, const float* taps, std::span<std::uint8_t> workspace);

  /// As Model::guess. The pass gets `meanwhile`.
  void draft(std::span<const Start> starts, const GuessSink& on_guesses, const std::function<void()>& meanwhile);
  /// Those behind the first guess that the sink has been given, before the selector.
  std::span<const float> read_logits() { return residence_.receive(logits_, config_.vocabulary); }

 private:
  PassNeeds needs_of_cells(int rows);
  PassNeeds needs_of(BlockRows rows);
  /// A pass with a key is not waited for.
  void make_cells(std::span<const CellPlace> places, const float* taps, std::span<std::uint8_t> workspace,
                  std::optional<std::uint64_t> key);
  void send_inputs(std::span<const Start> starts, const BlockValues& values, std::span<std::uint8_t> workspace);

  const BlockConfig& config_;
  Residence& residence_;
  Device& device_;
  const Tensor& embedding_;
  Matrix output_;
  BlockWeights weights_;
  BlockLayers layers_;
  Selector selector_;
  std::vector<float> mask_embedding_;
  BlockResults results_;
  const float* logits_ = nullptr;

  std::map<int, PassNeeds> narrow_cell_needs_;                       // by rows
  std::map<std::pair<int, const float*>, std::uint64_t> cell_keys_;  // by rows and taps
  std::map<int, PassNeeds> block_needs_;                             // by blocks
};

}  // namespace varve
