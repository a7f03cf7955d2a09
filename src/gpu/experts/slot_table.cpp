#include "gpu/experts/slot_table.h"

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
  bytes_ = experts * sizeof(const std::uint8_t*);
  on_host_ = reinterpret_cast<const std::uint8_t**>(queue.driver().allocate_mapped(bytes_));
  on_card_ = reinterpret_cast<const std::uint8_t**>(queue.driver().allocate(bytes_));
}

void SlotTable::set(int bank, int expert, const std::uint8_t* record) {
  on_host_[first_of_bank_[bank] + expert] = record;
  changed_ = true;
}

void SlotTable::publish() {
  if (!std::exchange(changed_, false)) return;
  fetch_mapped(queue_, static_cast<void*>(on_card_), static_cast<const void*>(on_host_), bytes_);
}

}  // namespace varve::gpu
