#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "ops/accelerator.h"
#include "tiers/expert_ranking.h"
#include "tiers/slab_table.h"

namespace varve {

/// Keeps the best-ranked experts of all layers in whatever part of a card's memory is not lent out.
///
/// A slot is published only once its copy has landed, and withdrawn before anything else is sent to it. The work
/// between two narrow passes is in proportion to their misses; only a review, after a prompt or every few hundred
/// passes, looks at every expert.
class ExpertCache {
 public:
  struct Counts {
    std::uint64_t lookups = 0;  // in narrow passes
    std::uint64_t hits = 0;
    std::uint64_t promotions = 0;
    std::uint64_t pulls = 0;
    std::uint64_t copied_bytes = 0;  // in the background, the first filling too
    std::size_t held = 0;            // experts with a slot, landed or not
  };

  /// Returns with the cache full. `banks` is not empty, and is attached to the card. It never holds more than `limit`.
  ExpertCache(Accelerator& card, std::span<const ExpertBank> banks, std::span<std::uint8_t> memory, std::size_t limit);

  /// Clears a range of the memory for another use, waiting for copies that are on their way into it.
  void lend(ByteRange range);
  /// `range` is as it was lent.
  void take_back(ByteRange range);

  /// Publishes the copies that have landed.
  void begin_pass(int rows);
  void observe(int bank, std::span<const Route> routes, int used);
  void pulled(int bank, int expert, const std::uint8_t* landing);
  /// From the end of this pass on, the card pulls about this share of the misses. 0 until this is called.
  void share_misses(float link_share) { link_share_ = link_share; }
  /// Keeps what was pulled and starts copies, unless the pass was wide: a prompt's next chunk needs the link, and
  /// would evict them anyway.
  void end_pass();

  /// Waits until no copy reads the banks.
  void settle();
  bool holds_all() const { return counts_.held == entries_.size() && flights_.empty(); }
  const Counts& counts() const { return counts_; }

 private:
  struct Entry {
    Slot slot;
    CopyTicket copying = 0;  // 0 once it has landed
    int bank = 0;
    int size_class = 0;

    bool readable() const { return slot.exists() && copying == 0; }
  };
  struct Flight {
    CopyTicket ticket;
    ExpertId expert;
  };

  struct Pull {
    ExpertId expert;
    const std::uint8_t* landing;
  };

  void publish_landed();
  void start_copies(std::size_t allowance);
  bool promote(ExpertId expert);
  std::optional<Slot> displace(int size_class, float below_score);
  bool has_room(int size_class) const;
  std::uint8_t* address(Slot slot) const { return memory_.data() + table_.offset(slot); }
  void evict(ExpertId expert);
  void vacate(int slab);
  void set_slot(ExpertId expert, const std::uint8_t* record);

  // In expert_cache_landings.cpp.
  void keep_pulls();
  void restock_landings();
  void drop_landings(int slab);
  void offer_landings(int bank);

  // In expert_cache_review.cpp.
  void review();
  std::vector<ExpertId> best_first() const;
  void share_slabs(std::span<const int> quotas);
  int coldest_slab(int size_class) const;

  Accelerator& card_;
  std::span<const ExpertBank> banks_;
  std::span<std::uint8_t> memory_;
  std::size_t limit_;
  std::vector<ExpertId> first_of_bank_;
  std::vector<Entry> entries_;
  SlabTable table_;
  ExpertRanking ranking_;

  std::vector<ExpertId> missed_;             // in this pass
  std::vector<ExpertId> backlog_;            // what the last review found missing, best last
  std::vector<Pull> pulls_;                  // in this pass
  std::vector<std::vector<Slot>> landings_;  // for each bank; they have no occupant, and are not free
  std::size_t landing_count_ = 0;
  float link_share_ = 0;
  bool fits_all_ = false;  // at the last review
  std::deque<Flight> flights_;
  std::vector<CopyTicket> last_copy_into_;  // each slab
  std::size_t landed_lately_ = 0;           // since the last narrow pass ended
  bool narrow_ = true;
  int passes_to_review_ = 0;
  std::minstd_rand random_;
  Counts counts_;
};

/// An expert displaces another only if its score is this many times as high. A copy costs as much memory bandwidth as
/// a miss does, so near ties are not worth one.
inline constexpr float kDisplacementMargin = 1.5F;

}  // namespace varve
