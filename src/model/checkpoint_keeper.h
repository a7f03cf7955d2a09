#pragma once

#include <vector>

#include "model/checkpoint_codec.h"
#include "model/kept_blocks.h"
#include "model/stages.h"

namespace varve {

/// Turns sequences into checkpoints and back, as the model's methods of the same names.
class CheckpointKeeper {
 public:
  explicit CheckpointKeeper(Stages& stages) : stages_(stages) {}

  Checkpoint save(const Sequence& sequence);
  std::vector<Checkpoint> take_marks(Sequence& sequence);
  Sequence resume(const Checkpoint& checkpoint);

  KeptBlocks& blocks() { return kept_; }
  CheckpointCodec codec() const;

 private:
  /// All of `checkpoint` is on its devices.
  Sequence branch_from(const Checkpoint& checkpoint);
  KeptBlock::Home home_of_rings() const { return stages_.last().home_for(stages_.block_drafter->state_bytes()); }

  Stages& stages_;
  KeptBlocks kept_;
};

}  // namespace varve
