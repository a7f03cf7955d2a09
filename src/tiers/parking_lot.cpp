#include "tiers/parking_lot.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/portable.h"
#include "cpu/worker_pool.h"

namespace varve {

ParkingLot::~ParkingLot() {
  try {
    for (std::size_t plot = 0; plot < pinned_plots_; ++plot) card_.unpin(plots_[plot].bytes());
  } catch (const std::exception& error) {
    log_warning("{} did not shut down cleanly: {}", card_.name(), error.what());
  }
}

template <class Visit>
void ParkingLot::for_each_run(const Space& space, const Visit& visit) const {
  const std::vector<std::size_t>& frames = space.frames;
  for (std::size_t first = 0, end = 0; first < frames.size(); first = end) {
    end = first + 1;
    while (end < frames.size() && frames[end] == frames[end - 1] + 1 && frames[end] % kPlotFrames != 0) ++end;
    const std::size_t offset = first * kFrameBytes;
    const std::span<std::uint8_t> plot = plots_[frames[first] / kPlotFrames].bytes();
    visit(offset,
          plot.subspan(frames[first] % kPlotFrames * kFrameBytes, std::min(end * kFrameBytes, space.bytes) - offset));
  }
}

ParkingLot::Copy ParkingLot::store(const std::uint8_t* on_card, std::size_t bytes) {
  if (bytes > spare_bytes()) return nullptr;
  prepare(bytes);
  const std::shared_ptr<Space> space(new Space{.bytes = bytes}, [this](const Space* freed) {
    for (const std::size_t frame : freed->frames) free_.push(frame);
    delete freed;
  });
  for (std::size_t left = ceil_div(bytes, kFrameBytes); left > 0; --left) {
    space->frames.push_back(free_.top());
    free_.pop();
  }
  for_each_run(*space, [&](std::size_t offset, std::span<std::uint8_t> run) {
    card_.download(run.data(), on_card + offset, run.size());
  });
  return space;
}

void ParkingLot::fetch(const Copy& copy, std::uint8_t* to_card) {
  for_each_run(*copy, [&](std::size_t offset, std::span<const std::uint8_t> run) {
    last_fetch_ = card_.copy_in_background(to_card + offset, run.data(), run.size());
  });
}

void ParkingLot::finish_fetching() {
  if (last_fetch_ != 0) card_.await(std::exchange(last_fetch_, 0));
}

void ParkingLot::read(const Copy& copy, std::uint8_t* to_host) const {
  for_each_run(
      *copy, [&](std::size_t offset, std::span<const std::uint8_t> run) { std::ranges::copy(run, to_host + offset); });
}

void ParkingLot::prepare(std::size_t bytes) {
  while (free_.size() * kFrameBytes < bytes && frames_ < most_frames_) add_plot();
}

void ParkingLot::add_plot() {
  const std::size_t frames = std::min(kPlotFrames, most_frames_ - frames_);
  const Pages& plot = plots_.emplace_back(frames * kFrameBytes);
  for (std::size_t frame = 0; frame < frames; ++frame) free_.push(frames_++);
  // The system clears a page on its first touch, which on one thread would take longer than a round of a reply.
  pool_.for_each(static_cast<int>(ceil_div(plot.size(), kHugePageBytes)), [&](int page) {
    const std::size_t first = page * kHugePageBytes;
    std::fill_n(plot.data() + first, std::min(kHugePageBytes, plot.size() - first), 0);
  });
  if (!pinning_) return;
  pinning_ = card_.pin(plot.bytes());
  if (pinning_) {
    ++pinned_plots_;
  } else {
    log_warning("the system refused to pin more RAM, so going back to a conversation will be slower");
  }
}

}  // namespace varve
