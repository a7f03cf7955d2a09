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
    if (handicap.portable_products) use_portable_products();
    if (!handicap.link_bytes_per_second) return;
    bytes_per_second_ = *handicap.link_bytes_per_second;
    const LinkLimit limit{0, static_cast<float>(1e9 / bytes_per_second_)};
    info_.link_limit = reinterpret_cast<LinkLimit*>(card_->allocate(sizeof(limit)));
    const Stream stream = card_->create_stream();
    card_->copy(info_.link_limit, &limit, sizeof(limit), stream);
    card_->synchronize(stream);
  }

  const CardInfo& info() const override { return info_; }

  void use_portable_products() override {
    card_->use_portable_products();
    info_.specialised_products = false;
  }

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
    lanes_[stream] = {began};
    return stream;
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    std::unique_lock lock(mutex_);
    const bool held = info_.link_limit != nullptr && on_card(to) && !on_card(from);
    Lane& lane = lanes_.at(stream);
    const Clock::time_point now = Clock::now();
    const bool follows = now < lane.busy_until;
    lane.busy_until = held ? std::max(now, lane.busy_until) + time_for(bytes) : Clock::time_point();
    const KernelParameter<TimedCopyArgs> timed{{info_.link_limit, lane.began, bytes}, nullptr};
    lock.unlock();
    const LaunchShape one_warp{.threads = kWarpLanes, .urgent = true};
    if (held && !follows) card_->launch(begin_copy_, one_warp, std::as_bytes(std::span(&timed, 1)), stream);
    card_->copy(to, from, bytes, stream);
    if (held) card_->launch(hold_copy_, one_warp, std::as_bytes(std::span(&timed, 1)), stream);
  }

  void zero(void* to, std::size_t bytes, Stream stream) override {
    interrupt_copies(stream);
    card_->zero(to, bytes, stream);
  }
  void wait(Stream stream, Event event) override {
    interrupt_copies(stream);
    card_->wait(stream, event);
  }
  void launch(Function function, const LaunchShape& shape, std::span<const std::byte> parameter,
              Stream stream) override {
    interrupt_copies(stream);
    card_->launch(function, shape, parameter, stream);
  }
  void launch(Graph graph, Stream stream) override {
    interrupt_copies(stream);
    card_->launch(graph, stream);
  }

  std::size_t free_bytes() const override { return card_->free_bytes(); }
  std::uint8_t* allocate_mapped(std::size_t bytes) override { return card_->allocate_mapped(bytes); }
  bool pin(std::span<const std::uint8_t> memory) override { return card_->pin(memory); }
  void unpin(std::span<const std::uint8_t> memory) override { card_->unpin(memory); }
  bool idle(Stream stream) override { return card_->idle(stream); }
  void synchronize(Stream stream) override { card_->synchronize(stream); }
  void synchronize_doing(Stream stream, const std::function<void()>& chore) override {
    card_->synchronize_doing(stream, chore);
  }
  Event create_event() override { return card_->create_event(); }
  void record(Event event, Stream stream) override { card_->record(event, stream); }
  bool reached(Event event) override { return card_->reached(event); }
  void synchronize(Event event) override { card_->synchronize(event); }
  Function function(std::string_view kernel) override { return card_->function(kernel); }
  void begin_capture(Stream stream) override { card_->begin_capture(stream); }
  Graph end_capture(Stream stream) override { return card_->end_capture(stream); }
  void destroy(Graph graph) override { card_->destroy(graph); }

 private:
  using Clock = std::chrono::steady_clock;

  /// A stream's copies. One that is sent while the last must still be under way begins, as on a real link, when that
  /// one ends. Taking the time anew would add the wait for a free multiprocessor, which a real copy does not need.
  struct Lane {
    std::uint64_t* began;  // on the card
    Clock::time_point busy_until = {};
  };

  Clock::duration time_for(std::size_t bytes) const {
    const std::chrono::duration<double> seconds(static_cast<double>(bytes) / bytes_per_second_);
    return std::chrono::duration_cast<Clock::duration>(seconds);
  }

  void interrupt_copies(Stream stream) {
    const std::lock_guard lock(mutex_);
    lanes_.at(stream).busy_until = {};
  }

  bool on_card(const void* address) const {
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
  std::map<Stream, Lane> lanes_;
};

}  // namespace

std::unique_ptr<Driver> handicapped(std::unique_ptr<Driver> card, const Handicap& handicap) {
  if (handicap == Handicap{}) return card;
  return std::make_unique<LesserCard>(std::move(card), handicap);
}

}  // namespace varve::gpu
