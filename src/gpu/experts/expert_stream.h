#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "gpu/driver.h"
#include "gpu/experts/slot_table.h"

namespace varve::gpu {

/// Brings the experts that a wide pass lacks over the link, in waves, through a ring of buffers. A buffer is refilled
/// as soon as the arithmetic has passed its wave, so the link works on later layers while the card computes this one.
class ExpertStream {
 public:
  static constexpr int kMaxBuffers = 8;

  /// Experts of one bank, which lie end to end in `buffer`.
  struct Wave {
    int bank;
    std::vector<int> experts;
    std::uint8_t* buffer;
  };

  ExpertStream(Driver& driver, Stream arithmetic, const SlotTable& slots);

  std::size_t buffer_bytes() const { return buffer_bytes_; }
  /// Before the first request of a pass. `memory` is a whole number of buffers.
  void use_buffers(std::span<std::uint8_t> memory);

  /// Appends waves for the experts of a bank that have no slot: those with rows, or all if `rows_of_expert` is empty.
  void request(const ExpertBank& bank, std::span<const int> rows_of_expert);
  /// Those not yet released, in order.
  const std::deque<Wave>& waves() const { return waves_; }

  /// Later launches wait for the first wave.
  void acquire();
  /// Earlier launches were the last to read it.
  void release();
  /// Drops what is left, and returns when no copy is under way.
  void finish();

 private:
  void start_copies();

  Driver& driver_;
  Stream arithmetic_;
  Stream copies_;
  const SlotTable& slots_;
  std::size_t buffer_bytes_ = 0;
  std::array<Event, kMaxBuffers> filled_;
  std::array<Event, kMaxBuffers> emptied_;

  std::uint8_t* memory_ = nullptr;
  std::size_t buffers_ = 0;
  std::deque<Wave> waves_;
  // Waves are numbered through the pass, and wave n uses buffer n % buffers_.
  std::size_t started_ = 0;
  std::size_t released_ = 0;
};

}  // namespace varve::gpu
