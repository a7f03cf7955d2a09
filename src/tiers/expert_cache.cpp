#include "tiers/expert_cache.h"

#include <algorithm>
#include <array>
#include <functional>

#include "ops/arena.h"

namespace varve {
namespace {

constexpr std::size_t kMostRoutes = std::size_t{kNarrowRows} * kMaxExpertsUsed;

constexpr std::size_t kLullsPerQuery = 16;  // the host is deaf to the card while it asks the driver
constexpr std::size_t kUsesPerLull = 128;

// Copies in flight. A pass's misses queue behind them, so there are only a few more than the link lands in a pass.
constexpr std::size_t kFewestFlights = 32;
constexpr std::size_t kMostFlights = 256;

// A miss's score is at its peak, and has fallen by the time a copy could serve it. If it is missed again, it may well
// be pulled and kept for nothing. So the more the card pulls, the more of a history it needs to be worth a copy.
float miss_margin(float link_share) { return 1.5F + 8 * link_share; }

std::size_t slot_bytes(const ExpertBank& bank) { return round_up(bank.shape.record_bytes(), kDeviceAlignment); }

std::vector<SizeClass> size_classes(std::span<const ExpertBank> banks) {
  std::vector<SizeClass> classes;
  for (const ExpertBank& bank : banks) {
    const auto known = std::ranges::find(classes, slot_bytes(bank), &SizeClass::slot_bytes);
    (known == classes.end() ? classes.emplace_back(SizeClass{slot_bytes(bank), 0}) : *known).experts += bank.experts;
  }
  return classes;
}

int total_experts(std::span<const ExpertBank> banks) {
  int total = 0;
  for (const ExpertBank& bank : banks) total += bank.experts;
  return total;
}

}  // namespace

ExpertCache::ExpertCache(Accelerator& card, std::span<const ExpertBank> banks, std::span<std::uint8_t> memory,
                         std::size_t limit, const ExpertOrder& seed)
    : card_(card),
      sources_(banks),
      memory_(memory),
      limit_(limit),
      states_(total_experts(banks), State::kAbsent),
      table_(size_classes(banks), memory.size()),
      ranking_(total_experts(banks)),
      last_copy_into_(table_.slabs()),
      victims_(table_.classes()),
      order_(states_.size()) {
  const std::vector<SizeClass> classes = size_classes(banks);
  for (const ExpertBank& bank : banks) {
    const auto size_class =
        static_cast<int>(std::ranges::find(classes, slot_bytes(bank), &SizeClass::slot_bytes) - classes.begin());
    banks_.push_back({static_cast<ExpertId>(entries_.size()), size_class});
    entries_.resize(entries_.size() + bank.experts);
    bank_of_.resize(entries_.size(), static_cast<std::uint16_t>(bank.index));
    victims_[size_class].most += 2 * kMostLandings;  // and as many promotions
  }
  for (int expert = 0; interleaved_.size() < entries_.size(); ++expert) {
    for (const ExpertBank& bank : banks) {
      if (expert < bank.experts) interleaved_.push_back(banks_[bank.index].first + expert);
    }
  }

  std::vector<ExpertId> seeded;
  for (const auto [bank, expert] : seed) {
    if (bank < banks.size() && expert < banks[bank].experts) seeded.push_back(banks_[bank].first + expert);
  }
  ranking_.seed(seeded);
  begin_review();
  while (review_some()) {
  }
  adopt_review();
  fill_from_stores();
  while (!backlog_.empty()) {
    order_copies(kMostFlights);
    settle();
  }
  counts_.promotions = 0;
  landed_lately_ = 0;
}

void ExpertCache::lend(ByteRange range) {
  const SlabRange slabs = table_.overlapping(range);
  CopyTicket last_copy = 0;
  for (int slab = slabs.first; slab < slabs.end; ++slab) {
    if (!table_.lend(slab)) continue;
    vacate(slab);
    rounds_to_review_ = 0;
    last_copy = std::max(last_copy, last_copy_into_[slab]);
  }
  if (last_copy > landed_) card_.await(last_copy);
}

void ExpertCache::take_back(ByteRange range) {
  const SlabRange slabs = table_.overlapping(range);
  for (int slab = slabs.first; slab < slabs.end; ++slab) {
    if (table_.end_loan(slab)) rounds_to_review_ = 0;
  }
}

void ExpertCache::begin_pass(int rows) {
  narrow_ = rows <= kNarrowRows;
  missed_.clear();
  for (Bank& bank : banks_) {
    if (!std::exchange(bank.used, false)) continue;
    for (Landing& landing : bank.landings) landing.pulled = kNoExpert;  // its pass failed
  }
  if (!narrow_ || !attended_) ask_what_has_landed();
  publish_landed();
  if (!narrow_) {
    forget_nominations();
    review_.stage = Review::Stage::kNone;
    rounds_to_review_ = 0;
    follows_prompt_ = true;
  } else if (rounds_to_review_ == 0 && review_.stage == Review::Stage::kNone) {
    begin_review();
  }
}

void ExpertCache::use_lull() {
  if (++lulls_ % kLullsPerQuery == 0) return ask_what_has_landed();
  if (!unsent_.empty()) return send_copy();
  if (!ranking_.catch_up(kUsesPerLull) && !nominate_some()) review_some();
}

void ExpertCache::observe(int bank, std::span<const Route> routes, int used) {
  Bank& of_routes = banks_[bank];
  if (!narrow_) return ranking_.count_prompt(of_routes.first, sources_[bank].experts, routes, used);
  ranking_.note(of_routes.first, routes);

  // Without branches, since hits and misses follow no pattern.
  require(routes.size() <= kMostRoutes, "a narrow pass has few routes");
  State* states = &states_[of_routes.first];
  std::array<std::uint8_t, kMaxExperts> seen{};
  std::array<ExpertId, kMostRoutes> missed;
  std::size_t distinct = 0, misses = 0, distinct_misses = 0;
  for (const Route& route : routes) {
    const std::size_t first_use = 1 - std::exchange(seen[route.expert], 1);
    const State state = states[route.expert] = std::min(states[route.expert], State::kReadable);
    const std::size_t miss = state == State::kReadable ? 0 : 1;
    missed[distinct_misses] = of_routes.first + route.expert;
    distinct += first_use;
    misses += miss;
    distinct_misses += miss & first_use;
  }
  missed_.insert(missed_.end(), missed.data(), missed.data() + distinct_misses);
  counts_.uses.lookups += routes.size();
  counts_.uses.hits += routes.size() - misses;
  counts_.distinct.lookups += distinct;
  counts_.distinct.hits += distinct - distinct_misses;
  of_routes.usual_misses += (static_cast<float>(distinct_misses) - of_routes.usual_misses) / 4;
  of_routes.used = true;
}

void ExpertCache::end_pass() {
  if (!narrow_) return;
  const bool ends_round = banks_.front().used;
  if (ends_round) attended_ = std::exchange(lulls_, 0) > 0;
  if (!attended_) {
    ask_what_has_landed();
    ranking_.catch_up();
    while (ends_round && review_some()) {
    }
  }

  for (Bank& bank : banks_) {
    if (bank.used) keep_pulls(bank);
  }
  publish_landed();
  if (ends_round) rounds_to_review_ = std::max(rounds_to_review_ - 1, 0);
  std::size_t wanted_copies = std::clamp(std::exchange(landed_lately_, 0) * 3 / 2, kFewestFlights, kMostFlights);
  if (review_.stage == Review::Stage::kDone) {
    adopt_review();
    wanted_copies = std::max(wanted_copies, kMostFlights / 2);
  }
  move_a_slab();
  for (int bank = 0; bank < std::ssize(banks_); ++bank) {
    if (std::exchange(banks_[bank].used, false)) restock_landings(bank);
  }
  if (wanted_copies > copies_under_way()) order_copies(wanted_copies - copies_under_way());
  if (ends_round) {
    gaps_with_copy_ = std::min(1.0, static_cast<double>(copies_under_way()) / static_cast<double>(banks_.size()));
  }
  plan_nominations();
  while (!attended_ && !unsent_.empty()) send_copy();
}

ExpertOrder ExpertCache::order() {
  ExpertOrder order;
  for (const ExpertId expert : ranking_.best_first()) {
    order.push_back({bank_of_[expert], static_cast<std::uint16_t>(expert - banks_[bank_of_[expert]].first)});
  }
  return order;
}

void ExpertCache::settle() {
  while (!unsent_.empty()) send_copy();
  if (!returns_.empty()) card_.await(returns_.back().ticket);
  if (flights_.empty()) return;
  landed_ = flights_.back().ticket;
  card_.await(landed_);
  publish_landed();
}

void ExpertCache::order_copies(std::size_t allowance) {
  candidates_.clear();
  for (const ExpertId expert : missed_) {
    if (states_[expert] == State::kAbsent) candidates_.push_back({expert, 0});
  }
  for (Candidate& candidate : candidates_) {
    candidate.score =
        ranking_.score_once_used(candidate.expert) / miss_margin(link_share_of(bank_of_[candidate.expert]));
  }
  if (candidates_.size() > allowance) {
    const auto last = candidates_.begin() + static_cast<std::ptrdiff_t>(allowance);
    std::ranges::nth_element(candidates_, last, std::greater(), &Candidate::score);
  }
  for (const Candidate& candidate : candidates_) {
    if (allowance == 0) return;
    if (promote(candidate)) --allowance;
  }
  // Counts attempts, not copies, so that a stale backlog cannot hold up a pass.
  for (; allowance > 0 && !backlog_.empty(); --allowance, backlog_.pop_back()) {
    promote({backlog_.back(), ranking_.score(backlog_.back()) / kDisplacementMargin});
  }
}

bool ExpertCache::promote(Candidate candidate) {
  const ExpertId expert = candidate.expert;
  if (states_[expert] != State::kAbsent || !reserve(expert)) return false;
  const int size_class = banks_[bank_of_[expert]].size_class;
  const std::optional<Slot> slot =
      has_room(size_class) ? table_.take_free_slot(size_class) : displace(size_class, candidate.score);
  if (!slot) {
    let_go(expert);
    return false;
  }
  admit(expert, *slot, State::kArriving);
  entries_[expert].copy = kUnsent;
  unsent_.push_back(expert);
  return true;
}

void ExpertCache::send_copy() {
  const ExpertId expert = unsent_.front();
  if (Entry& entry = entries_[expert]; entry.copy == kUnsent) {  // else its slab has been vacated
    const ExpertBank& bank = sources_[bank_of_[expert]];
    const int within = within_bank(expert);
    const std::uint8_t* record = bank.store == nullptr ? bank.record(within) : bank.store->hold(bank.index, within);
    entry.copy = card_.copy_in_background(address(entry.slot), record, bank.shape.record_bytes());
    flights_.push_back({entry.copy, expert});
    last_copy_into_[entry.slot.slab] = entry.copy;
    ++counts_.promotions;
    copied_bytes_ += bank.shape.record_bytes();
  }
  let_go(expert);
  unsent_.pop_front();
}

void ExpertCache::ask_what_has_landed() {
  if (!returns_.empty() || (!flights_.empty() && landed_ < flights_.back().ticket)) landed_ = card_.landed();
}

void ExpertCache::publish_landed() {
  if (!returns_.empty()) finish_returns();
  for (; !flights_.empty() && flights_.front().ticket <= landed_; flights_.pop_front()) {
    ++landed_lately_;
    const auto [ticket, expert] = flights_.front();
    let_go(expert);
    Entry& entry = entries_[expert];
    if (entry.copy != ticket) continue;  // its slab was vacated meanwhile
    entry.copy = 0;
    states_[expert] = State::kReadable;
    set_slot(expert, address(entry.slot));
  }
}

bool ExpertCache::has_room(int size_class) const {
  return counts_.cached + counts_.landings < limit_ && table_.has_free_slot(size_class);
}

void ExpertCache::admit(ExpertId expert, Slot slot, State state) {
  entries_[expert].slot = slot;
  states_[expert] = state;
  table_.occupy(slot, expert);
  ++counts_.cached;
  if (ExpertStore* store = store_of(expert)) store->note_cached(bank_of_[expert], within_bank(expert));
}

void ExpertCache::evict(ExpertId expert, Slot slot) {
  const bool had_arrived = std::exchange(states_[expert], State::kAbsent) != State::kArriving;
  if (had_arrived) set_slot(expert, nullptr);
  table_.occupy(slot, kNoExpert);
  entries_[expert] = {};
  --counts_.cached;
  if (store_of(expert) != nullptr) return_to_store(expert, slot, had_arrived);
}

void ExpertCache::vacate(int slab) {
  for (const ExpertId occupant : table_.occupants(slab)) {
    if (occupant != kNoExpert) evict(occupant, entries_[occupant].slot);
  }
  drop_landings(slab);
  table_.retire(slab);
}

void ExpertCache::set_slot(ExpertId expert, const std::uint8_t* record) {
  card_.set_slot(bank_of_[expert], within_bank(expert), record);
}

}  // namespace varve
