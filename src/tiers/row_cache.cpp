#include "tiers/row_cache.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/portable.h"

namespace varve {
namespace {

using namespace std::chrono_literals;

/// The system's file cache answers much sooner than this, and no disk does.
constexpr auto kSlowRead = 25us;
/// An SSD gives its best only with many reads in flight. Each reader has up to this many.
constexpr int kBatchRows = 128;

}  // namespace

RowCache::RowCache(Shape shape, int most_readers, Disk disk)
    : shape_(shape),
      most_readers_(most_readers),
      disk_(std::move(disk)),
      rows_(shape.groups * shape.group_rows * shape.row_bytes),
      keys_(shape.groups),
      states_(shape.groups * shape.group_rows) {
  std::ranges::fill(rows_.bytes(), 0);  // so that the process does not seem to leak while the cache fills
}

RowCache::~RowCache() {
  cancel_reading_ahead();  // after which nobody is hired
  readers_.clear();
}

RowCache::Slot RowCache::slot_for(Key key) {
  if (const std::optional<Slot> known = keys_.find(key)) return *known;
  const Slot slot = keys_.oldest();
  vacate(slot);
  keys_.replace_oldest(key);
  for (int row = 0; row < shape_.group_rows; ++row) {
    states_[index_of(slot, row)].store(State::kWanted, std::memory_order_release);
  }
  return slot;
}

void RowCache::vacate(Slot slot) {
  for (int row = 0; row < shape_.group_rows; ++row) {
    std::atomic<State>& state = states_[index_of(slot, row)];
    for (State seen = state; seen != State::kSettled; seen = state) {
      if (seen == State::kReading || !state.compare_exchange_strong(seen, State::kSettled)) std::this_thread::yield();
    }
  }
}

std::span<std::uint8_t> RowCache::bytes_of(Slot slot, int row) const {
  return rows_.bytes().subspan(index_of(slot, row) * shape_.row_bytes, shape_.row_bytes);
}

std::span<const std::uint8_t> RowCache::row(Slot slot, int row) {
  while (states_[index_of(slot, row)] != State::kSettled) {
    if (!try_read(slot, row)) std::this_thread::yield();
  }
  return bytes_of(slot, row);
}

bool RowCache::try_read(Slot slot, int row) {
  std::atomic<State>& state = states_[index_of(slot, row)];
  State wanted = State::kWanted;
  if (!state.compare_exchange_strong(wanted, State::kReading)) return false;
  try {
    disk_.read(keys_.key_of(slot), row, bytes_of(slot, row));
  } catch (...) {
    state = State::kWanted;
    throw;
  }
  state.store(State::kSettled, std::memory_order_release);
  return true;
}

void RowCache::read_ahead(std::span<const Slot> slots) {
  const std::lock_guard lock(mutex_);
  for (const Slot slot : slots) {
    if (states_[index_of(slot, shape_.group_rows - 1)] != State::kWanted) continue;
    backlog_.push_back({slot, keys_.key_of(slot)});
  }
  if (working_ == 0 && !backlog_.empty()) hire_reader();
}

void RowCache::cancel_reading_ahead() {
  const std::lock_guard lock(mutex_);
  backlog_.clear();
}

void RowCache::hire_reader() {
  readers_.remove_if([](const std::future<void>& reader) { return reader.wait_for(0s) == std::future_status::ready; });
  try {
    readers_.push_back(std::async(std::launch::async, [this] {
      for (std::vector<Order> batch; !(batch = next_batch()).empty();) read_batch(batch);
    }));
    ++working_;
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): with fewer threads the rows only come later
  }
}

/// Announcing a row costs as much as reading it from the file cache, so that waits until a read has been slow.
void RowCache::read_batch(std::span<const Order> batch) {
  const int rows = static_cast<int>(batch.size()) * shape_.group_rows;
  const auto order_of = [&](int i) { return batch[i / shape_.group_rows]; };
  try {
    for (int i = 0, announced = 0; i < rows; ++i) {
      const auto began = std::chrono::steady_clock::now();
      if (!try_read(order_of(i).slot, i % shape_.group_rows)) continue;
      if (std::chrono::steady_clock::now() - began < kSlowRead) continue;
      for (announced = std::max(announced, i + 1); announced < rows; ++announced) {
        disk_.announce(order_of(announced).key, announced % shape_.group_rows);
      }
    }
  } catch (const Error&) {
    cancel_reading_ahead();
  }
}

std::vector<RowCache::Order> RowCache::next_batch() {
  const std::lock_guard lock(mutex_);
  if (backlog_.empty()) {
    --working_;
    return {};
  }
  const auto end =
      backlog_.begin() + std::min<std::ptrdiff_t>(std::ssize(backlog_), ceil_div(kBatchRows, shape_.group_rows));
  std::vector<Order> batch(backlog_.begin(), end);
  backlog_.erase(backlog_.begin(), end);
  if (!backlog_.empty() && working_ < most_readers_) hire_reader();
  return batch;
}

}  // namespace varve
