#include "gpu/experts/slot_table.h"

#include <algorithm>
#include <utility>

#include "gpu/uploader.h"

namespace varve::gpu {

SlotTable::SlotTable(Queue& queue, std::span<const ExpertBank> banks)
    : queue_(queue), banks_(banks.begin(), banks.end()) {
  std::size_t experts = 0;
  for (const ExpertBank& bank : banks) {
    first_of_bank_.push_back(experts);
    experts += bank.experts;
  }
  bytes_ = banks.size() * sizeof(Landings) + experts * sizeof(const std::uint8_t*);
  on_host_ = carve(queue.driver().allocate_mapped(bytes_));
  on_card_ = carve(queue.driver().allocate(bytes_));
}

SlotTable::Copy SlotTable::carve(std::uint8_t* memory) const {
  return {reinterpret_cast<Landings*>(memory),
          reinterpret_cast<const std::uint8_t**>(memory + banks_.size() * sizeof(Landings))};
}

void SlotTable::set(int bank, int expert, const std::uint8_t* record) {
  on_host_.slots[first_of_bank_[bank] + expert] = record;
  changed_ = true;
}

void SlotTable::set_landings(int bank, std::span<std::uint8_t* const> slots, float link_share) {
  Landings& landings = on_host_.landings[bank];
  landings.count = std::min(static_cast<int>(slots.size()), kMaxPulls);
  landings.link_share = link_share;
  std::copy_n(slots.begin(), landings.count, landings.slots);
  changed_ = true;
}

void SlotTable::publish() {
  if (!std::exchange(changed_, false)) return;
  fetch_mapped(queue_, on_card_.landings, on_host_.landings, bytes_);
}

}  // namespace varve::gpu
