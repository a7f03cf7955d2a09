#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/kernels/mailbox.h"
#include "gpu/kernels/patch.h"
#include "gpu/queue.h"
#include "ops/experts.h"

namespace varve::gpu {

/// Where each expert is on the card, if anywhere, and where misses may land.
/// The host's copy changes between passes, and the card's follows.
class SlotTable {
 public:
  SlotTable(Queue& queue, std::span<const ExpertBank> banks);

  std::span<const ExpertBank> banks() const { return banks_; }
  const std::uint8_t* slot(int bank, int expert) const { return on_host_.slots[first_of_bank_[bank] + expert]; }
  const Landings& landings(int bank) const { return on_host_.landings[bank]; }
  const std::uint8_t* const* slots_on_card(int bank) const { return on_card_.slots + first_of_bank_[bank]; }
  const Landings* landings_on_card(int bank) const { return on_card_.landings + bank; }

  void set(int bank, int expert, const std::uint8_t* record);
  void set_landings(int bank, std::span<std::uint8_t* const> slots, PullShare share);
  /// Enqueues the changes since the last call.
  void publish();

 private:
  /// One allocation, so that one launch publishes both.
  struct Copy {
    Landings* landings;
    const std::uint8_t** slots;
  };

  Copy carve(std::uint8_t* memory) const;
  void note_change(const void* on_host, std::size_t bytes);

  Queue& queue_;
  std::vector<ExpertBank> banks_;
  std::vector<std::size_t> first_of_bank_;
  std::size_t bytes_ = 0;
  Copy on_host_;
  Copy on_card_;
  WordPatch* patches_;         // mapped
  std::size_t changed_words_;  // the first so many patches, which lack their values; if too many, all have changed
};

}  // namespace varve::gpu
