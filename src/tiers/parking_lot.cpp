#include "tiers/parking_lot.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "base/log.h"
#include "base/portable.h"
#include "tiers/clear_pages.h"

namespace varve {

ParkingLot::~ParkingLot() {
  try {
    finish_storing();
    for (const Plot& plot : plots_) {
      if (plot.pinned) card_.unpin(plot.pages.bytes());
    }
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
    const std::span<std::uint8_t> plot = plots_[frames[first] / kPlotFrames].pages.bytes();
    visit(offset,
          plot.subspan(frames[first] % kPlotFrames * kFrameBytes, std::min(end * kFrameBytes, space.bytes) - offset));
  }
}

ParkingLot::Copy ParkingLot::start_download(const std::uint8_t* on_card, std::size_t bytes) {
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
    card_.download_in_background(run.data(), on_card + offset, run.size());
  });
  return space;
}

ParkingLot::Copy ParkingLot::store(const std::uint8_t* on_card, std::size_t bytes) {
  Copy copy = start_download(on_card, bytes);
  card_.finish_downloads();
  return copy;
}

ParkingLot::Copy ParkingLot::begin_storing(std::shared_ptr<const std::uint8_t> on_card, std::size_t bytes) {
  Copy copy = start_download(on_card.get(), bytes);
  if (copy) storing_.push_back({std::move(on_card), copy});
  return copy;
}

std::size_t ParkingLot::finish_storing() {
  if (storing_.empty()) return 0;
  card_.finish_downloads();
  std::size_t bytes = 0;
  for (const Storing& stored : std::exchange(storing_, {})) bytes += stored.copy->bytes;
  return bytes;
}

void ParkingLot::fetch(const Copy& copy, std::uint8_t* to_card) {
  finish_storing();
  for_each_run(*copy, [&](std::size_t offset, std::span<const std::uint8_t> run) {
    last_fetch_ = card_.copy_in_background(to_card + offset, run.data(), run.size());
  });
}

void ParkingLot::finish_fetching() {
  if (last_fetch_ != 0) card_.await(std::exchange(last_fetch_, 0));
}

void ParkingLot::read(const Copy& copy, std::uint8_t* to_host) {
  finish_storing();
  for_each_run(
      *copy, [&](std::size_t offset, std::span<const std::uint8_t> run) { std::ranges::copy(run, to_host + offset); });
}

void ParkingLot::prepare(std::size_t bytes) {
  while (free_.size() * kFrameBytes < bytes && frames_ < most_frames_) add_plot();
}

void ParkingLot::prepare_during(std::size_t bytes, const std::function<void()>& job) {
  const std::size_t lacking = ceil_div(bytes, kFrameBytes) - std::min(ceil_div(bytes, kFrameBytes), free_.size());
  // The job may store too, so what is pinned meanwhile is kept out of its budget.
  const std::size_t plots = pinning_ ? std::min(lacking, (most_frames_ - frames_) / 2) / kPlotFrames : 0;
  if (plots == 0) return job();
  most_frames_ -= plots * kPlotFrames;
  std::atomic<bool> ended = false;
  std::vector<Pages> pinned;
  std::future<void> pinning = std::async(std::launch::async, [&] {
    while (pinned.size() < plots && !ended) {
      Pages pages(kPlotFrames * kFrameBytes);
      std::ranges::fill(pages.bytes(), 0);  // here, and not while the driver is held
      if (!card_.pin(pages.bytes())) return;
      pinned.push_back(std::move(pages));
    }
  });
  const auto finish = [&] {
    ended = true;
    pinning.wait();  // a failure is met again, and reported, when the room is needed
    most_frames_ += plots * kPlotFrames;
    for (Pages& pages : pinned) adopt({std::move(pages), true});
  };
  try {
    job();
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

void ParkingLot::add_plot() {
  Pages pages(std::min(kPlotFrames, most_frames_ - frames_) * kFrameBytes);
  clear_pages(pages.bytes(), pool_);
  if (pinning_ && !card_.pin(pages.bytes())) {
    pinning_ = false;
    log_warning("the system refused to pin more RAM, so going back to a conversation will be slower");
  }
  adopt({std::move(pages), pinning_});
}

void ParkingLot::adopt(Plot plot) {
  const std::size_t first = plots_.size() * kPlotFrames, frames = plot.pages.size() / kFrameBytes;
  plots_.push_back(std::move(plot));
  for (std::size_t frame = 0; frame < frames; ++frame) free_.push(first + frame);
  frames_ += frames;
}

}  // namespace varve
