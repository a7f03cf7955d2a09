// How the tier shares out its budget, and what it holds at first.

#include <algorithm>
#include <utility>

#include "ops/arena.h"
#include "platform/numa.h"
#include "tiers/ram_tier.h"

namespace varve {
namespace {

/// The ring holds about what a layer reads from disk, so that the disk can work a layer ahead of a prompt.
constexpr std::size_t kBudgetPerRing = 32, kFewestRingSlots = 2, kMostRingSlots = 256;
/// Banks that are costly to read are kept whole, if together they take no more than this part of the budget.
constexpr std::size_t kBudgetPerWholeBanks = 8;

}  // namespace

ExpertBank RamTier::add(const ExpertSource& source) {
  FiledExperts file(source, FiledExperts::Access::kScattered);
  const ExpertBank bank{static_cast<std::int32_t>(banks_.size()), source.experts, file.shape(), nullptr, this};
  const std::size_t slot_bytes = round_up(bank.shape.record_bytes(), kDeviceAlignment);
  ring_.slot_bytes = std::max(ring_.slot_bytes, slot_bytes);
  const auto known = std::ranges::find(pools_, slot_bytes, &Pool::slot_bytes);
  banks_.push_back({std::move(file), known != pools_.end() ? &*known : &pools_.emplace_back(Pool{slot_bytes})});
  for (int expert = 0; expert < bank.experts; ++expert) banks_.back().entries.push_back({bank.index, expert});
  return bank;
}

std::span<const Pages> RamTier::allocate(std::function<void()> alive) {
  alive_ = std::move(alive);
  const std::size_t budget = ram_.bytes.value();
  add_slots(ring_, std::clamp(budget / kBudgetPerRing / ring_.slot_bytes, kFewestRingSlots, kMostRingSlots));

  const auto bytes_of = [](const Bank& bank) { return bank.entries.size() * bank.pool->slot_bytes; };
  std::size_t all = 0, converted = 0;
  for (const Bank& bank : banks_) {
    all += bytes_of(bank);
    if (bank.file.is_converted()) converted += bytes_of(bank);
  }
  if (converted > budget / kBudgetPerWholeBanks) converted = 0;
  std::size_t left = budget - std::min(budget, memory_.front().size() + converted), unserved = all - converted;
  // A piece of memory for each bank, so that a system which pins only so much refuses only some.
  for (const Bank& bank : banks_) {
    std::size_t slots = bank.entries.size();
    if (converted == 0 || !bank.file.is_converted()) {
      slots = std::min(slots, slots * left / unserved);
      left -= slots * bank.pool->slot_bytes;
      unserved -= bytes_of(bank);
    }
    add_slots(*bank.pool, slots);
  }
  return memory_;
}

void RamTier::add_slots(Pool& pool, std::size_t count) {
  if (count == 0) return;
  const Pages& memory = memory_.emplace_back(count * pool.slot_bytes);
  if (ram_.node) prefer_node(memory.bytes(), *ram_.node);
  for (std::size_t i = 0; i < count; ++i) {
    Slot& slot = slots_.emplace_back(memory.data() + i * pool.slot_bytes, &pool, &pool.free);
    slot.in_list = pool.free.insert(pool.free.end(), &slot);
  }
}

// What the card lacks, best first, and then what it has, worst first. Some come twice.
std::vector<RamTier::Entry*> RamTier::by_worth(const ExpertOrder& order) {
  std::vector<Entry*> entries;
  for (const auto [bank, expert] : order) entries.push_back(&entry_of(bank, expert));
  const std::size_t ranked = entries.size();
  for (Bank& bank : banks_) {
    for (Entry& entry : bank.entries) entries.push_back(&entry);
  }
  std::ranges::stable_sort(std::span(entries).subspan(ranked), {}, &Entry::expert);  // the banks take turns
  const auto first_cached = std::ranges::stable_partition(entries, std::logical_not(), &Entry::cached).begin();
  std::reverse(first_cached, entries.end());
  return entries;
}

void RamTier::fill(const ExpertOrder& order) {
  std::vector<Slot*> chosen;
  for (Entry* entry : by_worth(order)) {
    Pool& pool = *banks_[entry->bank].pool;
    if (entry->slot != nullptr || pool.free.empty()) continue;
    Slot& slot = *chosen.emplace_back(pool.free.front());
    assign(slot, *entry);
    slot.list->splice(slot.list->begin(), *slot.list, slot.in_list);  // the later it is chosen, the sooner it goes
  }

  std::ranges::sort(chosen, {}, [](const Slot* slot) { return std::pair(slot->entry->bank, slot->entry->expert); });
  for (Slot* slot : chosen) read_into(*slot, *slot->entry, true);
  for (Slot* slot : chosen) {
    readers_.await(slot->read);
    if (slot->read.failure()) std::rethrow_exception(slot->read.failure());
    if (alive_) alive_();
  }
  alive_ = nullptr;
  counts_ = {};
  if (ram_.disk_gb_per_s) readers_.limit_rate(*ram_.disk_gb_per_s);
}

}  // namespace varve
