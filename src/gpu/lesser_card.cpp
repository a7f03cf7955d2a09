#include "gpu/lesser_card.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "gpu/kernels/link.h"

namespace varve::gpu {
namespace {

class LesserCard final : public Driver {
 public:
  LesserCard(std::unique_ptr<Driver> card, const Handicap& handicap) : card_(std::move(card)), info_(card_->info()) {
    if (handicap.no_overlap) info_.overlaps_launches = false;
    if (handicap.no_graphs) info_.replays_graphs = false;
    if (handicap.no_pinned_reads) info_.reads_pinned = false;
    if (!handicap.link_bytes_per_second) return;
    bytes_per_second_ = *handicap.link_bytes_per_second;
    const LinkLimit limit{0, static_cast<float>(1e9 / bytes_per_second_)};
    info_.link_limit = reinterpret_cast<LinkLimit*>(card_->allocate(sizeof(limit)));
    const Stream stream = card_->create_stream();
    card_->copy(info_.link_limit, &limit, sizeof(limit), stream);
    card_->synchronize(stream);
  }

  const CardInfo& info() const override { return info_; }

  std::uint8_t* allocate(std::size_t bytes) override {
    std::uint8_t* memory = card_->allocate(bytes);
    const std::lock_guard lock(mutex_);
    ends_[memory] = memory + bytes;
    return memory;
  }

  void release(std::uint8_t* memory) override {
    card_->release(memory);
    const std::lock_guard lock(mutex_);
    ends_.erase(memory);
  }

  Stream create_stream() override {
    const Stream stream = card_->create_stream();
    auto* began = reinterpret_cast<std::uint64_t*>(card_->allocate(sizeof(std::uint64_t)));
    const std::lock_guard lock(mutex_);
    runs_[stream] = {began};
    return stream;
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (info_.link_limit == nullptr || !on_card(to) || on_card(from)) {
      end_run(stream);
      return card_->copy(to, from, bytes, stream);
    }
    constexpr std::chrono::milliseconds kLongBacklog(4);
    Run& run = run_on(stream);
    const Clock::time_point now = Clock::now();
    const Clock::duration backlog = std::max(run.ends, now) - now;
    if (backlog.count() == 0) {
      end_run(stream);
      launch_timing(begin_copy_, stream);
    }
    card_->copy(to, from, bytes, stream);
    run.ends = now + backlog + time_for(bytes);
    run.unbooked_bytes += bytes;
    if (backlog < kLongBacklog) book(stream);
  }

  bool idle(Stream stream) override {
    book(stream);
    return card_->idle(stream);
  }
  void synchronize(Stream stream) override {
    book(stream);
    card_->synchronize(stream);
  }
  void record(Event event, Stream stream) override {
    book(stream);
    card_->record(event, stream);
  }
  void begin_capture(Stream stream) override {
    end_run(stream);
    card_->begin_capture(stream);
  }
  void zero(void* to, std::size_t bytes, Stream stream) override {
    end_run(stream);
    card_->zero(to, bytes, stream);
  }
  void wait(Stream stream, Event event) override {
    end_run(stream);
    card_->wait(stream, event);
  }
  void launch(Function function, const LaunchShape& shape, std::span<const std::byte> parameter,
              Stream stream) override {
    end_run(stream);
    card_->launch(function, shape, parameter, stream);
  }
  void launch(Graph graph, Stream stream) override {
    end_run(stream);
    card_->launch(graph, stream);
  }

  std::size_t free_bytes() const override { return card_->free_bytes(); }
  std::uint8_t* allocate_mapped(std::size_t bytes) override { return card_->allocate_mapped(bytes); }
  bool pin(std::span<const std::uint8_t> memory) override { return card_->pin(memory); }
  void unpin(std::span<const std::uint8_t> memory) override { card_->unpin(memory); }
  Event create_event() override { return card_->create_event(); }
  bool reached(Event event) override { return card_->reached(event); }
  void synchronize(Event event) override { card_->synchronize(event); }
  Function function(std::string_view kernel) override { return card_->function(kernel); }
  Graph end_capture(Stream stream) override { return card_->end_capture(stream); }
  void destroy(Graph graph) override { card_->destroy(graph); }

 private:
  using Clock = std::chrono::steady_clock;

  /// Copies on one stream, each sent while the last must still have been under way. The kernels that time them wait for
  /// a free multiprocessor, which a real copy does not. So a run is timed from its start, and behind a long backlog its
  /// copies are held only when something could see them.
  struct Run {
    std::uint64_t* began;         // on the card
    Clock::time_point ends = {};  // at the earliest
    std::size_t unbooked_bytes = 0;
  };

  Clock::duration time_for(std::size_t bytes) const {
    const std::chrono::duration<double> seconds(static_cast<double>(bytes) / bytes_per_second_);
    return std::chrono::duration_cast<Clock::duration>(seconds);
  }

  Run& run_on(Stream stream) {
    const std::lock_guard lock(mutex_);
    return runs_.at(stream);
  }

  void launch_timing(Function kernel, Stream stream) {
    Run& run = run_on(stream);
    const KernelParameter<TimedCopyArgs> timed{{info_.link_limit, run.began, std::exchange(run.unbooked_bytes, 0)},
                                               nullptr};
    card_->launch(kernel, {{}, kWarpLanes, 0, false}, std::as_bytes(std::span(&timed, 1)), stream);
  }

  void book(Stream stream) {
    if (run_on(stream).unbooked_bytes > 0) launch_timing(hold_copy_, stream);
  }

  void end_run(Stream stream) {
    book(stream);
    run_on(stream).ends = {};
  }

  bool on_card(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto above = ends_.upper_bound(address);
    return above != ends_.begin() && ends_.key_comp()(address, std::prev(above)->second);
  }

  std::unique_ptr<Driver> card_;
  CardInfo info_;
  double bytes_per_second_ = 0;
  Function begin_copy_ = card_->function(kBeginCopy.name);
  Function hold_copy_ = card_->function(kHoldCopy.name);
  std::mutex mutex_;
  std::map<const void*, const void*> ends_;  // of each allocation on the card
  std::map<Stream, Run> runs_;
};

}  // namespace

std::unique_ptr<Driver> handicapped(std::unique_ptr<Driver> card, const Handicap& handicap) {
  if (handicap == Handicap{}) return card;
  return std::make_unique<LesserCard>(std::move(card), handicap);
}

}  // namespace varve::gpu
