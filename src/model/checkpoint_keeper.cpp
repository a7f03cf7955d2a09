#include "model/checkpoint_keeper.h"

#include <utility>

namespace varve {

Checkpoint CheckpointKeeper::save(const Sequence& sequence) {
  Checkpoint checkpoint;
  checkpoint.cursor_ = sequence.cursor_;
  const auto keep = [&](const auto& memory, const auto& owner, const Stage& stage, int tokens) {
    checkpoint.blocks_.push_back(kept_.keep(memory.state, stage.home_for(owner.state_bytes())));
    for (int page = 0; page < ceil_div(tokens, kPageTokens); ++page) {
      checkpoint.blocks_.push_back(kept_.keep(memory.pages[page], stage.home_for(owner.page_bytes())));
    }
  };
  for (std::size_t s = 0; s < stages_.size(); ++s) keep(sequence.stages_[s], stages_[s], stages_[s], sequence.length());
  if (stages_.draft) {
    const DraftMemory& memory = sequence.draft_;
    keep(memory, *stages_.draft, stages_.last(), memory.cells);
    checkpoint.draft_ = {.cells = memory.cells, .side = memory.side, .waiting = memory.waiting};
  } else if (stages_.block_drafter) {
    checkpoint.blocks_.push_back(kept_.keep(sequence.draft_.state, home_of_rings()));
    checkpoint.draft_.first_cell = sequence.draft_.first_cell;
  }
  return checkpoint;
}

std::vector<Checkpoint> CheckpointKeeper::take_marks(Sequence& sequence) {
  std::vector<Checkpoint> checkpoints;
  for (Sequence& mark : std::exchange(sequence.marks_, {})) {
    for (std::size_t s = 0; s < stages_.size(); ++s) mark.stages_[s].pages = sequence.stages_[s].pages;
    mark.draft_.pages = sequence.draft_.pages;
    checkpoints.push_back(save(mark));
  }
  return checkpoints;
}

Sequence CheckpointKeeper::resume(const Checkpoint& checkpoint) {
  const std::vector<KeptBlocks::Handle> fetched = kept_.fetch(checkpoint.blocks_);
  try {
    return branch_from(checkpoint);
  } catch (...) {
    kept_.send_back(fetched);
    throw;
  }
}

CheckpointCodec CheckpointKeeper::codec() const {
  using enum CheckpointCodec::Owner::Kind;
  std::vector<CheckpointCodec::Owner> owners;
  owners.reserve(stages_.size() + 1);
  for (const Stage& stage : stages_.trunk)
    owners.push_back({stage.home_for(stage.state_bytes()), stage.home_for(stage.page_bytes())});
  if (stages_.draft) {
    const Stage& last = stages_.last();
    owners.push_back(
        {last.home_for(stages_.draft->state_bytes()), last.home_for(stages_.draft->page_bytes()), kDraftLayer});
  } else if (stages_.block_drafter) {
    owners.push_back({.state = home_of_rings(), .kind = kBlockDrafter});
  }
  return CheckpointCodec(std::move(owners));
}

Sequence CheckpointKeeper::branch_from(const Checkpoint& checkpoint) {
  auto block = checkpoint.blocks_.begin();
  const auto share = [&](auto& memory, int tokens) {
    memory.state = (*block++)->on_device;
    memory.pages.resize(ceil_div(tokens, kPageTokens));
    for (SharedBlock& page : memory.pages) page = share_page(*block++);
  };
  Sequence sequence;
  sequence.cursor_ = checkpoint.cursor_;
  sequence.previous_states_.resize(stages_.size());
  sequence.stages_.resize(stages_.size());
  for (StageMemory& memory : sequence.stages_) {
    share(memory, checkpoint.length());
    if (checkpoint.length() % kPageTokens != 0) {  // whoever made the checkpoint may still be filling that page
      memory.pages.back() = copy_page(**std::prev(block));
    }
  }
  if (stages_.draft) {
    DraftMemory memory = checkpoint.draft_;
    share(memory, memory.cells);
    sequence.draft_ = stages_.draft->resume(std::move(memory));
  } else if (stages_.block_drafter) {
    sequence.draft_ = {.state = (*block)->on_device, .first_cell = checkpoint.draft_.first_cell};
  }
  return sequence;
}

}  // namespace varve
