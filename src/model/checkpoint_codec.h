#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/checkpoint_parts.h"
#include "model/kept_blocks.h"

namespace varve {

/// Turns checkpoints into parts and back. Blocks are copied as they lie on the device.
class CheckpointCodec {
 public:
  struct Owner {
    enum class Kind { kStage, kDraftLayer, kBlockDrafter };

    KeptBlock::Home state;
    KeptBlock::Home page;
    Kind kind = Kind::kStage;
  };

  /// `owners` are in the order of a checkpoint's blocks.
  explicit CheckpointCodec(std::vector<Owner> owners) : owners_(std::move(owners)) {}

  std::string encode(const Checkpoint& checkpoint, int part) const;
  /// As the model's.
  Checkpoint decode(int length, std::string_view last, KeptBlocks& kept) const;
  void decode_part(Checkpoint& checkpoint, int part, std::string_view bytes, KeptBlocks& kept) const;

 private:
  struct Slot {
    std::size_t index;  // among the checkpoint's blocks
    KeptBlock::Home home;
  };

  /// Needs all of `checkpoint` but its blocks.
  std::vector<Slot> slots_of(const Checkpoint& checkpoint, int part) const;

  std::vector<Owner> owners_;
};

}  // namespace varve
