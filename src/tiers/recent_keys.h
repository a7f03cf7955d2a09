#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace varve {

/// Which key each slot of a cache holds, and which slot was used longest ago. It takes all its memory at the start:
/// a node for each key would be scattered over the heap for hours, and keep the pages around it resident.
class RecentKeys {
 public:
  struct Key {
    std::uint64_t hash;
    int family;  // tells equal hashes apart; not negative

    bool operator==(const Key&) const = default;
  };
  enum class Slot : std::uint32_t {};

  explicit RecentKeys(std::size_t slots);

  /// Finding a key counts as a use of its slot.
  std::optional<Slot> find(Key key);
  Slot oldest() const { return static_cast<Slot>(entries_.back().newer); }
  /// Gives the oldest slot to a key that has none.
  void replace_oldest(Key key);
  /// Any thread may ask, unless that slot is being replaced.
  Key key_of(Slot slot) const { return entries_[static_cast<std::size_t>(slot)].key; }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;
  static constexpr Key kNoKey{0, -1};

  struct Entry {
    Key key = kNoKey;
    std::uint32_t older = 0;
    std::uint32_t newer = 0;
    std::uint32_t next_in_bucket = kNone;
  };

  /// What points to the key's entry or, if it has none, ends its bucket.
  std::uint32_t& link_to(Key key);
  void make_newest(std::uint32_t slot);

  std::vector<Entry> entries_;  // a ring by age; the last is no slot, and joins the newest to the oldest
  std::vector<std::uint32_t> buckets_;
};

}  // namespace varve
