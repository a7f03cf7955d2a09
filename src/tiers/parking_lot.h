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
  /// The same, but it only starts the transfer, and holds the card's memory until that is known to have ended.
  Copy begin_storing(std::shared_ptr<const std::uint8_t> on_card, std::size_t bytes);
  /// Returns the bytes of the card that this has let go of. Whatever reads a copy calls it first.
  std::size_t finish_storing();
  /// Only starts the transfer. The copy and the card's memory must last until `finish_fetching` returns.
  void fetch(const Copy& copy, std::uint8_t* to_card);
  void finish_fetching();
  void read(const Copy& copy, std::uint8_t* to_host);
  /// Kernels may read it there if all_pinned() was true once it had been stored.
  const std::uint8_t* frame(const Copy& copy, std::size_t index) const {
    return plots_[copy->frames[index] / kPlotFrames].pages.data() + copy->frames[index] % kPlotFrames * kFrameBytes;
  }
  bool all_pinned() const { return pinning_; }

  /// Pinning is slower than copying, so this gets room for `bytes` ready, as far as the budget allows.
  void prepare(std::size_t bytes);
  /// The same on another thread, for no longer than `job` takes. Pinning can hold up calls to the card's driver, so
  /// the job must be one in which the card never waits for the host.
  void prepare_during(std::size_t bytes, const std::function<void()>& job);
  std::size_t used_bytes() const { return (frames_ - free_.size()) * kFrameBytes; }
  std::size_t spare_bytes() const { return most_frames_ * kFrameBytes - used_bytes(); }

 private:
  static constexpr std::size_t kPlotFrames = 1024;

  struct Plot {
    Pages pages;
    bool pinned;
  };
  struct Storing {
    std::shared_ptr<const std::uint8_t> on_card;
    Copy copy;
  };

  Copy start_download(const std::uint8_t* on_card, std::size_t bytes);
  /// Calls `visit(offset, memory)` for each run of neighbouring frames.
  template <class Visit>
  void for_each_run(const Space& space, const Visit& visit) const;
  void add_plot();
  void adopt(Plot plot);

  Accelerator& card_;
  cpu::WorkerPool& pool_;
  std::size_t most_frames_;
  std::size_t frames_ = 0;
  std::vector<Plot> plots_;
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> free_;  // lowest first, for long runs
  CopyTicket last_fetch_ = 0;
  bool pinning_ = true;           // until the system refuses
  std::vector<Storing> storing_;  // last, since its copies free their frames
};

}  // namespace varve
