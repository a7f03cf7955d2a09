// A bank with a store has no fixed addresses. So the card pulls nothing from it, and an expert is given a slot only
// once its record is sure to be there: no copy ever waits for the disk, or fails with it.

#include "base/stopwatch.h"
#include "ops/expert_store.h"
#include "tiers/expert_cache.h"

namespace varve {

void ExpertCache::fill_from_stores() {
  const auto began = std::chrono::steady_clock::now();
  double copying_seconds = 0;
  for (const ExpertBank& bank : sources_) {
    if (bank.store == nullptr) continue;
    const auto of_bank = [&](ExpertId expert) { return bank_of_[expert] == bank.index; };
    std::vector<int> experts;
    for (const ExpertId expert : backlog_) {
      if (of_bank(expert)) experts.push_back(within_bank(expert));
    }
    std::erase_if(backlog_, of_bank);
    std::ranges::sort(experts);
    use_in_groups(bank, std::move(experts), [&](std::span<const HeldExpert> group) {
      copying_seconds += seconds_of([&] { copy_at_once(bank, group); });
    });
  }
  store_seconds_ = seconds_since(began) - copying_seconds;
}

void ExpertCache::copy_at_once(const ExpertBank& bank, std::span<const HeldExpert> experts) {
  const int size_class = banks_[bank.index].size_class;
  for (const auto [within, record] : experts) {
    if (!has_room(size_class)) break;
    const ExpertId expert = banks_[bank.index].first + within;
    const Slot slot = table_.take_free_slot(size_class).value();
    landed_ = card_.copy_in_background(address(slot), record, bank.shape.record_bytes());
    copied_bytes_ += bank.shape.record_bytes();
    admit(expert, slot, State::kReadable);
    set_slot(expert, address(slot));
  }
  card_.await(landed_);
}

// Copies land in order, so this one has read the slot before the next fills it, and a loan waits for it too.
void ExpertCache::return_to_store(ExpertId expert, Slot slot, bool had_arrived) {
  const ExpertBank& bank = sources_[bank_of_[expert]];
  std::uint8_t* room = bank.store->note_dropped(bank.index, within_bank(expert), ranking_.score(expert) > 0);
  if (room == nullptr) return;
  if (!had_arrived) return bank.store->note_returned(bank.index, within_bank(expert), room, false);
  const CopyTicket ticket = card_.copy_in_background(room, address(slot), bank.shape.record_bytes());
  last_copy_into_[slot.slab] = ticket;
  returns_.push_back({ticket, expert, room});
}

void ExpertCache::finish_returns() {
  for (; !returns_.empty() && returns_.front().ticket <= landed_; returns_.pop_front()) {
    const auto [ticket, expert, room] = returns_.front();
    store_of(expert)->note_returned(bank_of_[expert], within_bank(expert), room, true);
  }
}

}  // namespace varve
