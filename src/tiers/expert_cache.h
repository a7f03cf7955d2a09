#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "ops/accelerator.h"
#include "ops/expert_store.h"
#include "tiers/expert_ranking.h"
#include "tiers/expert_statistics.h"
#include "tiers/score_order.h"
#include "tiers/slab_table.h"

namespace varve {

/// Keeps the best-ranked experts of all layers in whatever part of a card's memory is not lent out.
///
/// A slot is published only once its copy has landed, and withdrawn before anything else is sent to it. Both happen
/// between passes, while the card waits, and cost a little for each miss. All else is a chore, done in the lulls of a
/// pass: ranking, choosing victims, calling the driver, and reviewing every expert after a prompt or every few hundred
/// passes.
class ExpertCache {
 public:
  /// Returns with the cache full. `banks` is not empty, and is attached to the card. It never holds more than `limit`.
  /// It takes the experts of `seed` first, passing over any that the banks lack.
  ExpertCache(Accelerator& card, std::span<const ExpertBank> banks, std::span<std::uint8_t> memory, std::size_t limit,
              const ExpertOrder& seed = {});

  /// Clears a range of the memory for another use, waiting for copies that are on their way into it.
  void lend(ByteRange range);
  /// `range` is as it was lent.
  void take_back(ByteRange range);

  void begin_pass(int rows);
  bool in_narrow_pass() const { return narrow_; }
  /// A few microseconds of chores. If a whole round passes without a call, end_pass does them all.
  void use_lull();
  void observe(int bank, std::span<const Route> routes, int used);
  void pulled(int bank, int expert, const std::uint8_t* landing);
  /// See ExpertHost for these two.
  std::vector<int> likeliest(int bank) const;
  std::vector<Placement> keep_streamed(int bank, std::span<const int> experts);
  /// From the end of this pass on, the card pulls about this share of the misses. 0 until this is called.
  void share_misses(float link_share) { link_share_ = link_share; }
  /// What the link can bring between two layers' experts. A longer copy holds up pulls, so the card then pulls less.
  void set_gap_bytes(double bytes) { gap_bytes_ = bytes; }
  /// Keeps what was pulled and orders copies, unless the pass was wide: a prompt's next chunk needs the link.
  void end_pass();

  ExpertOrder order();
  /// Waits until no copy reads the banks.
  void settle();
  bool holds(ExpertId expert) const { return states_[expert] != State::kAbsent; }
  float score(ExpertId expert) const { return ranking_.score(expert); }
  bool holds_all() const { return counts_.cached == entries_.size() && copies_under_way() == 0; }
  std::uint64_t copied_bytes() const { return copied_bytes_; }
  /// Of the first filling, what it spent waiting for the banks' stores.
  double store_seconds() const { return store_seconds_; }
  /// Without the times. An expert counts as cached from when it is given a slot.
  const ExpertStatistics& counts() const { return counts_; }

 private:
  enum class State : std::uint8_t {
    kAbsent,
    kArriving,
    kReadable,
    kNominated,  // readable, but among the next victims unless it is used first
  };
  static constexpr CopyTicket kUnsent = std::numeric_limits<CopyTicket>::max();

  struct Entry {
    Slot slot;
    CopyTicket copy = 0;  // while it is arriving
  };
  struct Flight {
    CopyTicket ticket;
    ExpertId expert;
  };
  /// An expert on its way from the card back to its store.
  struct Return {
    CopyTicket ticket;
    ExpertId expert;
    const std::uint8_t* room;
  };
  struct Candidate {
    ExpertId expert;
    float score;
  };
  /// Its slot has no occupant, and is not free.
  struct Landing {
    Slot slot;
    std::uint8_t* address;
    ExpertId pulled = kNoExpert;  // in this pass
  };
  struct Bank {
    ExpertId first;
    int size_class;
    std::vector<Landing> landings;
    float usual_misses = 0;  // in a pass
    bool used = false;       // in this pass
  };
  struct Nominee {
    ExpertId expert;
    float score;  // when it was nominated
    Slot slot;
  };
  /// Of one size class.
  struct Victims {
    std::deque<Nominee> nominees;  // oldest first; some have been used since
    int most = 0;
    int due = 0;  // nominations that are still to be tried
  };
  /// What an ideal cache would hold.
  struct Review {
    enum class Stage { kNone, kScoring, kChoosing, kDone };

    Stage stage = Stage::kNone;
    std::size_t unscored = 0;
    std::vector<float> heat;  // of each slab: the sum of its scores
    int slabs_left = 0;
    std::vector<int> quotas;      // of slabs, for each size class
    std::vector<int> slots_left;  // in those
    std::size_t chosen = 0;
    std::vector<ExpertId> missing;  // of the chosen
  };

  std::size_t copies_under_way() const { return unsent_.size() + flights_.size(); }
  void order_copies(std::size_t allowance);
  bool promote(Candidate candidate);
  void send_copy();
  void ask_what_has_landed();
  void publish_landed();
  bool has_room(int size_class) const;
  std::uint8_t* address(Slot slot) const { return memory_.data() + table_.offset(slot); }
  void admit(ExpertId expert, Slot slot, State state);
  void evict(ExpertId expert, Slot slot);
  void vacate(int slab);
  void set_slot(ExpertId expert, const std::uint8_t* record);

  ExpertStore* store_of(ExpertId expert) const { return sources_[bank_of_[expert]].store; }
  int within_bank(ExpertId expert) const { return expert - banks_[bank_of_[expert]].first; }
  float link_share_of(int bank) const { return sources_[bank].store == nullptr ? link_share_ : 0; }
  /// A record is reserved from its promotion until it is sent, and held from then until it lands.
  bool reserve(ExpertId expert) {
    return store_of(expert) == nullptr || store_of(expert)->reserve(bank_of_[expert], within_bank(expert));
  }
  void let_go(ExpertId expert) {
    if (ExpertStore* store = store_of(expert)) store->let_go(bank_of_[expert], within_bank(expert));
  }

  // In expert_cache_stores.cpp.
  void fill_from_stores();
  void return_to_store(ExpertId expert, Slot slot, bool had_arrived);
  void finish_returns();
  void copy_at_once(const ExpertBank& bank, std::span<const HeldExpert> experts);

  // In expert_cache_victims.cpp.
  std::optional<Slot> displace(int size_class, float below_score);
  bool stands(const Nominee& nominee) const;
  bool nominate(int size_class);
  bool nominate_some();
  void plan_nominations();
  void forget_nominations();

  // In expert_cache_landings.cpp.
  void keep_pulls(Bank& bank);
  void restock_landings(int bank);
  void drop_landings(int slab);
  void offer_landings(int bank);
  float link_backlog(int bank) const;

  // In expert_cache_review.cpp.
  void begin_review();
  bool review_some();
  void score_some();
  void choose_some();
  void adopt_review();
  void move_a_slab();
  std::pair<int, int> neediest_and_fullest() const;
  double filling(int size_class) const;

  Accelerator& card_;
  std::span<const ExpertBank> sources_;
  std::span<std::uint8_t> memory_;
  std::size_t limit_;
  std::vector<Bank> banks_;
  std::vector<Entry> entries_;
  // These two are apart from the entries, so that the work between passes misses the processor's caches less.
  std::vector<State> states_;
  std::vector<std::uint16_t> bank_of_;
  SlabTable table_;
  ExpertRanking ranking_;
  ExpertStatistics counts_;
  std::uint64_t copied_bytes_ = 0;
  double store_seconds_ = 0;

  bool narrow_ = true;
  std::vector<ExpertId> missed_;       // in this pass
  std::vector<Candidate> candidates_;  // those of them that were not pulled
  std::size_t lulls_ = 0;              // in this round, which ends with a pass through the first bank
  bool attended_ = false;              // the last round had lulls
  float link_share_ = 0;
  double gap_bytes_ = std::numeric_limits<double>::infinity();
  double gaps_with_copy_ = 0;  // their share, in this round

  std::deque<ExpertId> unsent_;
  std::deque<Flight> flights_;
  std::deque<Return> returns_;
  CopyTicket landed_ = 0;
  std::size_t landed_lately_ = 0;           // since the last narrow pass ended
  std::vector<CopyTicket> last_copy_into_;  // each slab
  CopyTicket last_abandoned_copy_ = 0;      // into a slab that has changed class since

  std::vector<Victims> victims_;
  std::minstd_rand random_;

  int rounds_to_review_ = 0;
  bool follows_prompt_ = false;        // the next review
  std::vector<ExpertId> interleaved_;  // every expert, the banks taking turns
  ScoreOrder order_;
  Review review_;
  int moves_left_ = 0;             // of slabs, towards the last review's quotas
  std::vector<ExpertId> backlog_;  // what it found missing, best last
  bool fits_all_ = false;
};

/// An expert displaces another only if its score is this many times as high. Near ties are not worth a copy.
inline constexpr float kDisplacementMargin = 1.5F;

inline constexpr int kMostLandings = 12;  // of a bank

}  // namespace varve
