#include "tiers/expert_cache.h"

#include <algorithm>
#include <functional>

#include "ops/arena.h"

namespace varve {
namespace {

constexpr int kPassesBetweenReviews = 256;
constexpr int kVictimSamples = 24;

// Copies in flight. A pass's misses queue behind them, so there are only a few more than the link lands in a pass.
constexpr std::size_t kFewestFlights = 32;
constexpr std::size_t kMostFlights = 256;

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
                         std::size_t limit)
    : card_(card),
      banks_(banks),
      memory_(memory),
      limit_(limit),
      table_(size_classes(banks), memory.size()),
      ranking_(total_experts(banks)),
      landings_(banks.size()),
      last_copy_into_(table_.slabs()) {
  const std::vector<SizeClass> classes = size_classes(banks);
  for (const ExpertBank& bank : banks) {
    const auto size_class = std::ranges::find(classes, slot_bytes(bank), &SizeClass::slot_bytes) - classes.begin();
    first_of_bank_.push_back(static_cast<ExpertId>(entries_.size()));
    entries_.insert(entries_.end(), bank.experts, {.bank = bank.index, .size_class = static_cast<int>(size_class)});
  }
  review();
  while (!backlog_.empty()) {
    start_copies(kMostFlights);
    settle();
  }
  counts_.promotions = 0;
}

void ExpertCache::lend(ByteRange range) {
  const SlabRange slabs = table_.overlapping(range);
  CopyTicket last_copy = 0;
  for (int slab = slabs.first; slab < slabs.end; ++slab) {
    vacate(slab);
    if (table_.lend(slab)) passes_to_review_ = 0;
    last_copy = std::max(last_copy, last_copy_into_[slab]);
  }
  if (!flights_.empty() && last_copy >= flights_.front().ticket) card_.await(last_copy);
}

void ExpertCache::take_back(ByteRange range) {
  const SlabRange slabs = table_.overlapping(range);
  for (int slab = slabs.first; slab < slabs.end; ++slab) {
    if (table_.end_loan(slab)) passes_to_review_ = 0;
  }
}

void ExpertCache::begin_pass(int rows) {
  publish_landed();
  ranking_.begin_pass(rows);
  missed_.clear();
  pulls_.clear();
  narrow_ = rows <= kNarrowRows;
  if (!narrow_) passes_to_review_ = 0;
}

void ExpertCache::observe(int bank, std::span<const Route> routes, int used) {
  ranking_.observe(first_of_bank_[bank], routes, used);
  if (!narrow_) return;
  if (bank == 0 && passes_to_review_ > 0) --passes_to_review_;
  counts_.lookups += routes.size();
  for (const Route& route : routes) {
    const ExpertId expert = first_of_bank_[bank] + route.expert;
    if (entries_[expert].readable()) ++counts_.hits;
    if (!entries_[expert].slot.exists()) missed_.push_back(expert);
  }
}

void ExpertCache::end_pass() {
  if (!narrow_) return;
  keep_pulls();
  publish_landed();
  std::size_t wanted_flights = std::clamp(landed_lately_ * 3 / 2, kFewestFlights, kMostFlights);
  landed_lately_ = 0;
  if (passes_to_review_ == 0) {
    review();
    passes_to_review_ = kPassesBetweenReviews;
    wanted_flights = std::max(wanted_flights, kMostFlights / 2);
  }
  restock_landings();
  if (wanted_flights > flights_.size()) start_copies(wanted_flights - flights_.size());
}

void ExpertCache::settle() {
  if (flights_.empty()) return;
  card_.await(flights_.back().ticket);
  publish_landed();
}

void ExpertCache::publish_landed() {
  if (flights_.empty()) return;
  const CopyTicket landed = card_.landed();
  for (; !flights_.empty() && flights_.front().ticket <= landed; flights_.pop_front()) {
    ++landed_lately_;
    const auto [ticket, expert] = flights_.front();
    Entry& entry = entries_[expert];
    if (entry.copying != ticket) continue;  // its slab was vacated meanwhile
    entry.copying = 0;
    set_slot(expert, address(entry.slot));
  }
}

void ExpertCache::start_copies(std::size_t allowance) {
  if (missed_.size() > allowance) {
    std::ranges::sort(missed_, std::greater(), [&](ExpertId expert) { return ranking_.score(expert); });
  }
  for (const ExpertId expert : missed_) {
    if (allowance == 0) return;
    if (promote(expert)) --allowance;
  }
  // Counts attempts, not copies, so that a stale backlog cannot hold up a pass.
  for (; allowance > 0 && !backlog_.empty(); --allowance, backlog_.pop_back()) promote(backlog_.back());
}

bool ExpertCache::promote(ExpertId expert) {
  Entry& entry = entries_[expert];
  if (entry.slot.exists()) return false;
  const std::optional<Slot> slot = has_room(entry.size_class)
                                       ? table_.take_free_slot(entry.size_class)
                                       : displace(entry.size_class, ranking_.score(expert) / kDisplacementMargin);
  if (!slot) return false;

  const ExpertBank& bank = banks_[entry.bank];
  entry.copying = card_.copy_in_background(address(*slot), bank.record(expert - first_of_bank_[entry.bank]),
                                           bank.shape.record_bytes());
  entry.slot = *slot;
  table_.occupy(*slot, expert);
  flights_.push_back({entry.copying, expert});
  last_copy_into_[slot->slab] = entry.copying;
  ++counts_.held;
  ++counts_.promotions;
  counts_.copied_bytes += bank.shape.record_bytes();
  return true;
}

bool ExpertCache::has_room(int size_class) const {
  return counts_.held + landing_count_ < limit_ && table_.has_free_slot(size_class);
}

// Scores change with time, so no order of them would stay sorted. The worst of a sample is near enough the worst.
std::optional<Slot> ExpertCache::displace(int size_class, float below_score) {
  const std::span<const int> slabs = table_.slabs_of(size_class);
  if (slabs.empty()) return std::nullopt;
  ExpertId victim = kNoExpert;
  float lowest = below_score;
  for (int sample = 0; sample < kVictimSamples && lowest > 0; ++sample) {
    const std::size_t draw = random_();
    const std::span<const ExpertId> occupants = table_.occupants(slabs[draw % slabs.size()]);
    const ExpertId occupant = occupants[draw / slabs.size() % occupants.size()];
    if (occupant == kNoExpert) continue;
    const float score = ranking_.score(occupant);
    if (score < lowest && entries_[occupant].readable()) {
      victim = occupant;
      lowest = score;
    }
  }
  if (victim == kNoExpert) return std::nullopt;
  const Slot slot = entries_[victim].slot;
  evict(victim);
  return slot;
}

void ExpertCache::evict(ExpertId expert) {
  Entry& entry = entries_[expert];
  if (entry.readable()) set_slot(expert, nullptr);
  table_.occupy(entry.slot, kNoExpert);
  entry.slot = {};
  entry.copying = 0;
  --counts_.held;
}

void ExpertCache::vacate(int slab) {
  for (const ExpertId occupant : table_.occupants(slab)) {
    if (occupant != kNoExpert) evict(occupant);
  }
  drop_landings(slab);
  table_.retire(slab);
}

void ExpertCache::set_slot(ExpertId expert, const std::uint8_t* record) {
  const int bank = entries_[expert].bank;
  card_.set_slot(bank, expert - first_of_bank_[bank], record);
}

}  // namespace varve
