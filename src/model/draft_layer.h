#pragma once

#include <span>
#include <vector>

#include "model/cell_runner.h"
#include "model/draft_state.h"

namespace varve {

/// Keeps the draft layer's cache in step with the trunk, and drafts from it.
///
/// The trunk's residuals wait in a sequence's state until a draft is wanted, and their cells then run in the draft's
/// first pass. If no draft comes, they run silently when there is no room for more.
class DraftLayer {
 public:
  /// A run that the trunk has read. Its residuals are on the device.
  struct TrunkRun {
    std::span<const TokenId> tokens;
    std::span<const Position> positions;
    const float* residuals;
    std::span<const int> marks;
  };

  struct Start {
    DraftMemory* memory;
    TokenId next;
    int next_position;  // rotary
    int shortlist = Shortlist::kWhole;
  };

  /// As for CellRunner.
  DraftLayer(const ModelFile& trunk_file, const ModelFile& draft_file, const DraftSizes& sizes, const HeadWeights& head,
             Residence& residence, cpu::WorkerPool& pool, const Progress& progress);

  std::size_t state_bytes() const { return layout_.bytes(); }
  std::size_t page_bytes() const { return runner_.page_bytes(); }

  DraftMemory start();
  DraftMemory resume(DraftMemory memory);

  /// Before the trunk reads `tokens`: takes all the memory that `follow` will need, and returns its workspace's size.
  std::size_t prepare(DraftMemory& memory, std::span<const TokenId> tokens, std::span<const int> marks);
  /// After that. Each of `at_marks` has come from `start`, and becomes `memory` as of one mark, but for its pages.
  void follow(DraftMemory& memory, const TrunkRun& run, std::span<DraftMemory* const> at_marks,
              std::span<std::uint8_t> workspace);

  /// As Model::guess. Each step's Pass gets `meanwhile`.
  void draft(std::span<const Start> starts, const GuessSink& on_guesses, const std::function<void()>& meanwhile);
  /// Those behind the first guess that the sink has been given.
  std::span<const float> read_logits() { return runner_.read_logits(); }

 private:
  /// Gives the sequence a state that no checkpoint shares, and pages for so many cells.
  void make_room(DraftMemory& memory, int cells);
  /// Runs the cells of each sequence's waiting residuals, but for the last `spared`: 0 or 1.
  void catch_up(std::span<const Start> starts, CellRun::Kind kind, int spared,
                const std::function<void()>& meanwhile = {});
  /// Adds rows [first, end) of `run` to those that wait.
  void let_wait(DraftMemory& memory, const TrunkRun& run, int first, int end);
  /// The next cells on true inputs. `advance` moves past them.
  CellRun true_cells(const DraftMemory& memory, CellRun::Kind kind, std::span<const TokenId> tokens,
                     std::span<const Position> positions, const float* residuals) const;
  void run_alone(std::span<const CellRun> runs, const std::function<void()>& meanwhile);

  Residence& residence_;
  CellRunner runner_;
  DraftStateLayout layout_;
};

}  // namespace varve
