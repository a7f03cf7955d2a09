#include "tiers/ram_tier.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace varve {
namespace {

/// A pass's own reads queue behind those that have been begun.
constexpr std::size_t kMostGranted = 4;

}  // namespace

void RamTier::begin_pass(bool narrow) {
  narrow_ = narrow;
  expected_.clear();
  guessed_.clear();
  for (Bank& bank : banks_) bank.holds_lately = 0;
}

void RamTier::tend() {
  if (wished_.empty()) return;
  std::erase_if(granted_, [](const Slot* slot) { return slot->read.ended(); });
  for (; !wished_.empty() && granted_.size() < kMostGranted; wished_.pop_front()) {
    Entry& entry = *wished_.front();
    entry.queued = false;
    if (!std::exchange(entry.wished, false) || entry.slot != nullptr || entry.cached) continue;
    if (Slot* slot = take_slot(*banks_[entry.bank].pool)) {
      read_into(*slot, entry, false);
      granted_.push_back(slot);
    }
  }
}

// A read that failed is forgotten here, so that whoever needs the expert tries again.
ExpertStore::Place RamTier::place(int bank, int expert) {
  Slot* slot = entry_of(bank, expert).slot;
  if (slot == nullptr) return Place::kAway;
  if (!slot->read.ended()) return Place::kComing;
  if (!slot->read.failure()) return passes(*slot) ? Place::kPassing : Place::kKept;
  free(*slot);
  return Place::kAway;
}

void RamTier::expect(int bank, std::span<const int> experts) {
  ++turn_;
  expected_.clear();
  for (const int expert : experts) {
    Entry& entry = entry_of(bank, expert);
    const Place where = place(bank, expert);
    if (where == Place::kAway) {
      expected_.push_back(&entry);
      continue;
    }
    entry.slot->turn = turn_;
    if (where == Place::kComing) readers_.hurry(entry.slot->read);
    if (narrow_) renew(*entry.slot);
  }
  for (auto next = ring_.single.begin(); next != ring_.single.end();) {
    Slot& slot = **next++;
    if (narrow_ || slot.entry->bank != bank + 1) try_to_free(slot);
  }
  if (!narrow_) guess_next(bank, experts.size());
  start_what_fits();
}

// A pass that needs most of one layer's experts will need most of the next one's.
void RamTier::guess_next(int bank, std::size_t expected) {
  Bank& present = banks_[bank];
  const bool needs_most =
      2 * (std::exchange(present.holds_lately, 0) + expected) > present.entries.size() - present.cached;
  if (!guessed_.empty() && guessed_.front()->bank == bank + 1) return;
  guessed_.clear();
  if (!needs_most || bank + 1 == std::ssize(banks_)) return;
  for (Entry& entry : banks_[bank + 1].entries) {
    if (!entry.cached && entry.slot == nullptr) guessed_.push_back(&entry);
  }
}

void RamTier::start_what_fits() {
  for (; !expected_.empty(); expected_.pop_front()) {
    if (expected_.front()->slot == nullptr && !start(*expected_.front(), true)) return;
  }
  for (; !guessed_.empty() && !ring_.free.empty(); guessed_.pop_front()) {
    if (guessed_.front()->slot == nullptr) start(*guessed_.front(), false);
  }
}

bool RamTier::start(Entry& entry, bool urgent) {
  Slot* slot = narrow_ || entry.wished ? take_slot(*banks_[entry.bank].pool) : nullptr;
  if (slot == nullptr) slot = take_slot(ring_);
  if (slot != nullptr) read_into(*slot, entry, urgent);
  return slot != nullptr;
}

void RamTier::read_into(Slot& slot, Entry& entry, bool urgent) {
  const FiledExperts& file = banks_[entry.bank].file;
  readers_.start(slot.read, file, entry.expert, slot.record, urgent);
  ++counts_.reads;
  counts_.bytes += file.shape().record_bytes();
  slot.turn = urgent ? turn_ : 0;
  if (entry.slot != &slot) assign(slot, entry);
}

const std::uint8_t* RamTier::hold(int bank, int expert) {
  if (alive_) alive_();
  Entry& entry = entry_of(bank, expert);
  if (place(bank, expert) == Place::kAway) {
    if (!start(entry, true)) {
      Slot* forced = take_ring_by_force();
      if (forced == nullptr) return nullptr;
      read_into(*forced, entry, true);
    }
    std::erase(expected_, &entry);
  }
  Slot& slot = *entry.slot;
  if (!slot.read.ended()) counts_.wait_seconds += seconds_of([&] { readers_.await(slot.read); });
  if (const std::exception_ptr failure = slot.read.failure()) {
    free(slot);
    std::rethrow_exception(failure);
  }
  ++slot.holds;
  ++banks_[bank].holds_lately;
  return slot.record;
}

bool RamTier::reserve(int bank, int expert) {
  Entry& entry = entry_of(bank, expert);
  const Place where = place(bank, expert);
  if (where == Place::kAway) wish(entry);
  if (where == Place::kKept) ++entry.slot->holds;
  return where == Place::kKept;
}

void RamTier::let_go(int bank, int expert) {
  Slot& slot = *entry_of(bank, expert).slot;
  if (--slot.holds > 0) return;
  slot.turn = 0;
  if (passes(slot)) free(slot);
  start_what_fits();
}

void RamTier::note_cached(int bank, int expert) {
  Entry& entry = entry_of(bank, expert);
  entry.cached = true;
  entry.wished = false;
  ++banks_[bank].cached;
  if (entry.slot != nullptr) renew(*entry.slot);
}

std::uint8_t* RamTier::note_dropped(int bank, int expert, bool ever_used) {
  Entry& entry = entry_of(bank, expert);
  Pool& pool = *banks_[bank].pool;
  entry.cached = false;
  --banks_[bank].cached;
  if (entry.slot != nullptr) {
    renew(*entry.slot);
    return nullptr;
  }
  Slot* slot = ever_used || !pool.free.empty() || !pool.doubled.empty() ? take_slot(pool) : nullptr;
  if (slot == nullptr) return nullptr;
  move_to_end(*slot, pool.returning);
  return slot->record;
}

// A pass never waits for the card's copy: if it needed the expert meanwhile, it has read the file.
void RamTier::note_returned(int bank, int expert, const std::uint8_t* room, bool landed) {
  Entry& entry = entry_of(bank, expert);
  Pool& pool = *banks_[bank].pool;
  Slot& slot = **std::ranges::find(pool.returning, room, &Slot::record);
  if (!landed) wish(entry);
  if (!landed || entry.slot != nullptr) return move_to_end(slot, pool.free);
  slot.read.forget_failure();
  slot.turn = 0;
  assign(slot, entry);
}

void RamTier::wish(Entry& entry) {
  entry.wished = true;
  if (!std::exchange(entry.queued, true)) wished_.push_back(&entry);
}

RamTier::Slot* RamTier::take_slot(Pool& pool) {
  const auto free_oldest = [this](const Slots& list) {
    return std::ranges::any_of(list, [this](Slot* slot) { return try_to_free(*slot); });
  };
  const bool found = !pool.free.empty() || free_oldest(pool.doubled) || free_oldest(pool.single);
  return found ? pool.free.front() : nullptr;
}

// For a caller that holds nothing of the ring, and so cannot make room.
RamTier::Slot* RamTier::take_ring_by_force() {
  if (std::ranges::any_of(ring_.single, &Slot::holds)) return nullptr;
  Slot& slot = *ring_.single.back();
  if (!readers_.call_off(slot.read)) readers_.await(slot.read);
  free(slot);
  return &slot;
}

bool RamTier::try_to_free(Slot& slot) {
  if (slot.holds > 0 || slot.turn == turn_ || !readers_.call_off(slot.read)) return false;
  free(slot);
  return true;
}

void RamTier::free(Slot& slot) {
  std::exchange(slot.entry, nullptr)->slot = nullptr;
  move_to_end(slot, slot.pool->free);
}

void RamTier::assign(Slot& slot, Entry& entry) {
  slot.entry = &entry;
  entry.slot = &slot;
  entry.wished = false;
  renew(slot);
}

void RamTier::renew(Slot& slot) {
  move_to_end(slot, slot.entry->cached && !passes(slot) ? slot.pool->doubled : slot.pool->single);
}

void RamTier::move_to_end(Slot& slot, Slots& list) {
  list.splice(list.end(), *std::exchange(slot.list, &list), slot.in_list);
}

}  // namespace varve
