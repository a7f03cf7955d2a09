#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/queue.h"
#include "ops/experts.h"

namespace varve::gpu {

/// Where each expert is on the card, if anywhere. The host's copy changes between passes, and the card's follows.
class SlotTable {
 public:
  SlotTable(Queue& queue, std::span<const ExpertBank> banks);

  std::span<const ExpertBank> banks() const { return banks_; }
  const std::uint8_t* slot(int bank, int expert) const { return on_host_[first_of_bank_[bank] + expert]; }
  const std::uint8_t* const* on_card(int bank) const { return on_card_ + first_of_bank_[bank]; }

  void set(int bank, int expert, const std::uint8_t* record);
  /// Enqueues the changes since the last call.
  void publish();

 private:
  Queue& queue_;
  std::vector<ExpertBank> banks_;
  std::vector<std::size_t> first_of_bank_;
  std::size_t bytes_ = 0;
  const std::uint8_t** on_host_;
  const std::uint8_t** on_card_;
  bool changed_ = true;
};

}  // namespace varve::gpu
