#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "gpu/driver.h"

namespace varve::gpu {

/// Brings the experts that a wide pass lacks over the link, into a ring of memory. A place is refilled as soon as the
/// arithmetic has passed it, so the link works on the next layer while the card computes this one.
class ExpertStream {
 public:
  /// Counts bytes through a pass, round and round the ring.
  using Position = std::size_t;

  ExpertStream(Driver& driver, Stream arithmetic);

  /// Before the first `send` of a pass. `memory` holds at least two of any record.
  void begin(std::span<std::uint8_t> memory);
  /// Returns when no copy is under way.
  void finish();

  /// Starts a copy and returns where it goes; or null, if something must be released first.
  const std::uint8_t* send(std::span<const std::uint8_t> record);
  bool has_room(std::size_t record_bytes) const;
  /// Returns when all that was sent has landed.
  void await_sent() { driver_.synchronize(copies_); }
  Position sent() const { return sent_; }
  /// Asks the driver. It lags by up to `batch_bytes`.
  Position landed();
  std::size_t capacity() const { return memory_.size(); }
  std::size_t batch_bytes() const { return memory_.size() / 32; }

  /// Later launches wait for all that was sent before `end`.
  void acquire(Position end);
  /// Earlier launches were the last to read it.
  void release(Position end);

 private:
  struct Mark {
    Position end;
    Event event;
  };

  Position start_of(std::size_t bytes) const;
  Mark mark(Position end, Stream stream);
  void end_batch();
  Position drop_first(std::deque<Mark>& marks);

  Driver& driver_;
  Stream arithmetic_;
  Stream copies_;
  std::vector<Event> spare_events_;

  std::span<std::uint8_t> memory_;
  Position sent_ = 0;
  Position marked_ = 0;
  Position landed_ = 0;
  Position released_ = 0;
  Position writable_ = 0;     // the copies have waited for the arithmetic to leave all before this
  std::deque<Mark> filled_;   // batches that are not known to have landed
  std::deque<Mark> emptied_;  // what `writable_` will be once the copies have waited for each
};

}  // namespace varve::gpu
