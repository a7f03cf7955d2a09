#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/host_rows.h"
#include "model/stages.h"

namespace varve {

/// How many rows of logits a run asks for: its last ones.
int logit_rows(const TokenRun& run);

/// Takes a batch through the stages: `lay_out`, then `enter` and `run` for each stage in turn, and `commit`. The last
/// stage's pass is then left to be read and ended.
class BatchRunner {
 public:
  BatchRunner(const ModelConfig& config, Stages& stages, HostRows rows);

  /// The arguments last until the batch is done. Its sequences may get their room afterwards.
  void lay_out(std::span<const TokenRun> batch, std::span<const SampleRow> samples, const ForwardOptions& options);
  const ModelConfig& config() const { return config_; }
  bool wide() const { return shape_.rows > kNarrowRows; }
  HostRows& rows() { return rows_; }

  /// Begins the stage's pass, and ends that of the one before.
  void enter(std::size_t s);
  /// Runners may do this at the same time, each for another stage.
  void run(std::size_t s);
  /// Moves the sequences past their runs. `pass` numbers the batch, for rewinding it.
  void commit(std::uint64_t pass);
  void deliver_logits(const LogitsSink& on_logits);

 private:
  struct PickedRow {
    int run;
    int row;
    int batch_row;
  };

  /// Returns the workspace that it will need after the trunk's pass.
  std::size_t prepare_drafter();
  void hand_to_draft_layer();
  void hand_to_block_drafter();
  void describe(std::size_t s, const PassInputs& inputs);
  void describe_legs(const TokenRun& run, std::size_t s);

  const ModelConfig& config_;
  Stages& stages_;
  HostRows rows_;
  std::span<const TokenRun> batch_;
  std::span<const SampleRow> samples_;
  const ForwardOptions* options_ = nullptr;
  PassShape shape_;
  std::vector<PickedRow> picked_;
  std::vector<BlockDrafter::TrunkRun> celled_;  // the runs, if there is a block drafter
};

}  // namespace varve
