#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/experts.h"

namespace varve {

/// Lends out the records of banks that cannot simply be read in place: RAM holds only some of them, or the card cannot
/// reach them. One thread uses it at a time.
class ExpertStore {
 public:
  /// In the order in which experts are best held.
  enum class Place : std::uint8_t {
    kPassing,  // in RAM until it is let go, and in the way of others
    kKept,     // in RAM
    kComing,   // being read
    kAway,
  };

  virtual ~ExpertStore() = default;

  virtual Place place(int bank, int expert) = 0;
  bool at_hand(int bank, int expert) { return place(bank, expert) <= Place::kKept; }

  /// These will be held next, in this order. It replaces the last such list.
  virtual void expect(int bank, std::span<const int> experts) = 0;
  /// The record, which stays until `let_go`. Null if the caller must first let go of others. It waits for the disk, and
  /// throws Error if that fails.
  virtual const std::uint8_t* hold(int bank, int expert) = 0;
  /// Counts as a hold, and makes sure that `hold` neither waits nor fails meanwhile. False if it cannot just now; the
  /// expert is then read when there is time.
  virtual bool reserve(int bank, int expert) = 0;
  virtual void let_go(int bank, int expert) = 0;

  /// What the card holds need not be kept.
  virtual void note_cached(int bank, int expert) = 0;
  /// Null, or memory to which the card should copy an expert that it drops. One that was never used displaces none.
  virtual std::uint8_t* note_dropped(int bank, int expert, bool ever_used) = 0;
  /// That copy has landed, or else will not be made.
  virtual void note_returned(int bank, int expert, const std::uint8_t* room, bool landed) = 0;
};

struct HeldExpert {
  int expert;
  const std::uint8_t* record;
};

/// Calls `use` with each of these distinct experts once, in groups and in any order: first those that need no waiting.
/// The bank need not have a store.
void use_in_groups(const ExpertBank& bank, std::vector<int> experts,
                   const std::function<void(std::span<const HeldExpert>)>& use);

}  // namespace varve
