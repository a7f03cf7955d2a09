#include "tiers/recent_keys.h"

namespace varve {

RecentKeys::RecentKeys(std::size_t slots) : entries_(slots + 1), buckets_(2 * slots + 1, kNone) {
  for (std::uint32_t slot = 0; slot < slots; ++slot) {
    entries_[slot].newer = slot + 1;
    entries_[slot + 1].older = slot;
  }
  entries_.front().older = static_cast<std::uint32_t>(slots);
}

std::optional<RecentKeys::Slot> RecentKeys::find(Key key) {
  const std::uint32_t slot = link_to(key);
  if (slot == kNone) return std::nullopt;
  make_newest(slot);
  return static_cast<Slot>(slot);
}

void RecentKeys::replace_oldest(Key key) {
  const auto slot = static_cast<std::uint32_t>(oldest());
  Entry& entry = entries_[slot];
  if (entry.key != kNoKey) link_to(entry.key) = entry.next_in_bucket;
  entry.key = key;
  entry.next_in_bucket = kNone;
  link_to(key) = slot;
  make_newest(slot);
}

std::uint32_t& RecentKeys::link_to(Key key) {
  std::uint32_t* link = &buckets_[key.hash % buckets_.size()];
  while (*link != kNone && entries_[*link].key != key) link = &entries_[*link].next_in_bucket;
  return *link;
}

void RecentKeys::make_newest(std::uint32_t slot) {
  Entry& entry = entries_[slot];
  entries_[entry.older].newer = entry.newer;
  entries_[entry.newer].older = entry.older;
  entry.older = entries_.back().older;
  entry.newer = entries_[entry.older].newer;
  entries_[entry.older].newer = entries_.back().older = slot;
}

}  // namespace varve
