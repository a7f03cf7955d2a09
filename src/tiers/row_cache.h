#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include "platform/pages.h"
#include "tiers/recent_keys.h"

namespace varve {

/// The latest groups of rows that were wanted from a disk, and threads that read them ahead. A row is read once, by
/// whoever comes to it first. Only `row` may be called by several threads at once.
class RowCache {
 public:
  using Key = RecentKeys::Key;
  /// A group's place in the cache.
  using Slot = RecentKeys::Slot;

  /// Both are called on any thread.
  struct Disk {
    /// It may throw Error.
    std::function<void(Key key, int row, std::span<std::uint8_t> to)> read;
    /// Queues a row that will soon be read, and returns at once.
    std::function<void(Key key, int row)> announce;
  };

  struct Shape {
    std::size_t row_bytes;
    int group_rows;
    std::size_t groups;
  };

  RowCache(Shape shape, int most_readers, Disk disk);
  ~RowCache();
  RowCache(const RowCache&) = delete;
  RowCache& operator=(const RowCache&) = delete;

  std::size_t capacity() const { return shape_.groups; }

  /// Reads nothing. The slot is the key's until `capacity` other keys have been asked for.
  Slot slot_for(Key key);
  /// Reads the row, or waits for it, if it is not here yet. Throws what the disk throws.
  std::span<const std::uint8_t> row(Slot slot, int row);

  /// Has the slots filled in the background, after those that are already waiting. A fault is left for `row` to meet.
  void read_ahead(std::span<const Slot> slots);
  void cancel_reading_ahead();

 private:
  enum class State : std::uint8_t { kSettled, kWanted, kReading };
  struct Order {
    Slot slot;
    Key key;  // the slot may have changed hands since
  };

  std::size_t index_of(Slot slot, int row) const { return static_cast<std::size_t>(slot) * shape_.group_rows + row; }
  std::span<std::uint8_t> bytes_of(Slot slot, int row) const;
  /// Waits for reads of its rows that have begun, and keeps others from beginning.
  void vacate(Slot slot);
  /// False if the row is not wanted, or another thread has it.
  bool try_read(Slot slot, int row);

  void hire_reader();
  void read_batch(std::span<const Order> batch);
  /// Empty if the reader is to leave.
  std::vector<Order> next_batch();

  Shape shape_;
  int most_readers_;
  Disk disk_;
  Pages rows_;
  RecentKeys keys_;
  std::vector<std::atomic<State>> states_;  // of each row

  std::mutex mutex_;  // for the rest
  std::deque<Order> backlog_;
  int working_ = 0;
  std::list<std::future<void>> readers_;
};

}  // namespace varve
