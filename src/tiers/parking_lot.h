#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <queue>
#include <vector>

#include "ops/accelerator.h"
#include "platform/pages.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

/// Pinned RAM for copies of a card's memory, within a budget. It is taken from the system as it is needed, and handed
/// out in small frames, so that whatever is freed serves any size. Used between passes, on the model's thread.
class ParkingLot {
 public:
  static constexpr std::size_t kFrameBytes = std::size_t{32} << 10;

  struct Space {
    std::size_t bytes;
    std::vector<std::size_t> frames;
  };
  /// Its frames are freed with it, which must be before the lot ends.
  using Copy = std::shared_ptr<const Space>;

  ParkingLot(Accelerator& card, cpu::WorkerPool& pool, std::size_t budget_bytes)
      : card_(card), pool_(pool), most_frames_(budget_bytes / kFrameBytes) {}
  ~ParkingLot();
  ParkingLot(const ParkingLot&) = delete;
  ParkingLot& operator=(const ParkingLot&) = delete;

  /// Null if the budget has no room.
  Copy store(const std::uint8_t* on_card, std::size_t bytes);
  /// Only starts the transfer. The copy and the card's memory must last until `finish_fetching` returns.
  void fetch(const Copy& copy, std::uint8_t* to_card);
  void finish_fetching();
  void read(const Copy& copy, std::uint8_t* to_host) const;
  /// Kernels may read it there if all_pinned() was true once it had been stored.
  const std::uint8_t* frame(const Copy& copy, std::size_t index) const {
    return plots_[copy->frames[index] / kPlotFrames].data() + copy->frames[index] % kPlotFrames * kFrameBytes;
  }
  bool all_pinned() const { return pinning_; }

  /// Pinning is slower than copying, so this gets room for `bytes` ready, as far as the budget allows.
  void prepare(std::size_t bytes);
  std::size_t used_bytes() const { return (frames_ - free_.size()) * kFrameBytes; }
  std::size_t spare_bytes() const { return most_frames_ * kFrameBytes - used_bytes(); }

 private:
  static constexpr std::size_t kPlotFrames = 1024;

  /// Calls `visit(offset, memory)` for each run of neighbouring frames.
  template <class Visit>
  void for_each_run(const Space& space, const Visit& visit) const;
  void add_plot();

  Accelerator& card_;
  cpu::WorkerPool& pool_;
  std::size_t most_frames_;
  std::size_t frames_ = 0;
  std::vector<Pages> plots_;                                                         // each pinned by itself
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> free_;  // lowest first, for long runs
  CopyTicket last_fetch_ = 0;
  bool pinning_ = true;  // until the system refuses
  std::size_t pinned_plots_ = 0;
};

}  // namespace varve
