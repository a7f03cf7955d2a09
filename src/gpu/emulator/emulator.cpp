#include "gpu/emulator/emulator.h"

#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "gpu/emulator/memory_map.h"
#include "gpu/emulator/work_stream.h"
#include "gpu/handle.h"

namespace varve::gpu {
namespace emulator {
namespace {

constexpr std::size_t kMaxParameterBytes = 4096;
constexpr int kMaxGridHeight = 65535;

std::map<std::string_view, KernelEntry>& kernels() {
  static std::map<std::string_view, KernelEntry> by_name;
  return by_name;
}

const char* architecture(EmulatedFamily family) {
  return family == EmulatedFamily::kNvidia ? "sm_90" : family == EmulatedFamily::kRdna3 ? "gfx1100" : "gfx1201";
}

using Recording = std::vector<WorkStream::Task>;

struct StreamState {
  explicit StreamState(const EmulatedCard& card) : work(card) {}

  void submit(WorkStream::Task task) { capture ? capture->push_back(std::move(task)) : work.push(std::move(task)); }

  /// For what has no meaning inside a recording.
  WorkStream& live() {
    if (capture) fail("this call is not allowed while its stream is being captured");
    return work;
  }

  WorkStream work;
  std::optional<Recording> capture;
};

struct EventState {
  WorkStream* stream = nullptr;
  WorkStream::Ticket ticket = 0;
};

/// Products are cut differently for the most and the least that real cards have.
std::size_t shared_bytes_of(const EmulatedCard& card) {
  if (card.shared_bytes != 0) return card.shared_bytes;
  return card.family == EmulatedFamily::kNvidia ? 228 * 1024 : kPortableSharedBytes;
}

class Emulator final : public Driver {
 public:
  explicit Emulator(const EmulatedCard& card)
      : card_(card),
        info_{.name = message("emulated {}", architecture(card.family)),
              .architecture = architecture(card.family),
              .compute_units = card.compute_units,
              .max_shared_bytes = shared_bytes_of(card) - (card.family == EmulatedFamily::kNvidia ? 1024 : 0),
              .unit_shared_bytes = shared_bytes_of(card),
              .total_bytes = card.memory_bytes,
              .overlaps_launches = card.family == EmulatedFamily::kNvidia,
              .reads_pinned = true},
        memory_(card.memory_bytes) {}

  ~Emulator() override {
    for (StreamState& stream : streams_) stream.work.cancel();
    for (StreamState& stream : streams_) stream.work.join();
  }

  const CardInfo& info() const override { return info_; }
  void use_portable_products() override {}  // it has no others
  std::size_t free_bytes() const override { return memory_.free_bytes(); }

  std::uint8_t* allocate(std::size_t bytes) override { return memory_.allocate_on_card(bytes); }
  std::uint8_t* allocate_mapped(std::size_t bytes) override { return memory_.allocate_mapped(bytes); }
  void release(std::uint8_t* memory) override { forget(memory); }
  bool pin(std::span<const std::uint8_t> memory) override {
    return (asked_to_pin_ += memory.size()) <= card_.pinnable_bytes && memory_.pin(memory);
  }
  void unpin(std::span<const std::uint8_t> memory) override { forget(memory.data()); }

  Stream create_stream() override {
    const std::lock_guard lock(mutex_);
    return to_handle<Stream>(&streams_.emplace_back(card_));
  }
  bool idle(Stream stream) override { return state(stream).live().reached(state(stream).work.pushed()); }
  void synchronize(Stream stream) override { state(stream).live().await(state(stream).work.pushed()); }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const bool knows_target = memory_.knows(to, bytes);
    const bool knows_source = memory_.knows(from, bytes);
    state(stream).submit([=](Multiprocessor&) { std::memcpy(to, from, bytes); });
    if (!knows_target || !knows_source) synchronize(stream);
  }

  void zero(void* to, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    if (!memory_.knows(to, bytes)) fail("the emulated card cannot zero pageable memory");
    state(stream).submit([=](Multiprocessor&) { std::memset(to, 0, bytes); });
  }

  Event create_event() override {
    const std::lock_guard lock(mutex_);
    return to_handle<Event>(&events_.emplace_back());
  }

  void record(Event event, Stream stream) override {
    WorkStream& work = state(stream).live();
    const std::lock_guard lock(mutex_);
    *from_handle<EventState>(event) = {&work, work.pushed()};
  }

  void wait(Stream stream, Event event) override {
    state(stream).live().push([mark = latest(event)](Multiprocessor&) {
      if (mark.stream != nullptr) mark.stream->await(mark.ticket);
    });
  }

  bool reached(Event event) override {
    const EventState mark = latest(event);
    return mark.stream == nullptr || mark.stream->reached(mark.ticket);
  }

  void synchronize(Event event) override {
    if (const EventState mark = latest(event); mark.stream != nullptr) mark.stream->await(mark.ticket);
  }

  Function function(std::string_view kernel) override {
    const auto found = kernels().find(kernel);
    if (found == kernels().end()) fail("this build has no kernel called {}", kernel);
    return to_handle<Function>(&found->second);
  }

  void launch(Function function, const LaunchShape& shape, std::span<const std::byte> parameter,
              Stream stream) override {
    const KernelEntry& kernel = *from_handle<KernelEntry>(function);
    const Grid& grid = shape.grid;
    if (shape.threads > kernel.threads || shape.threads % kWarpLanes != 0 ||
        parameter.size() != kernel.parameter_bytes) {
      fail("kernel {} was launched with another kernel's threads or arguments", kernel.name);
    }
    if (shape.shared_bytes > info_.max_shared_bytes || parameter.size() > kMaxParameterBytes) {
      fail("kernel {} wants {} bytes of shared memory and {} of arguments; the limits are {} and {}", kernel.name,
           shape.shared_bytes, parameter.size(), info_.max_shared_bytes, kMaxParameterBytes);
    }
    if (grid.x < 1 || grid.y < 1 || grid.z < 1 || grid.y > kMaxGridHeight || grid.z > kMaxGridHeight) {
      fail("kernel {} cannot have a grid of {} x {} x {}", kernel.name, grid.x, grid.y, grid.z);
    }
    EmulatedLaunch made{kernel.name, shape, {parameter.begin(), parameter.end()}, state(stream).capture.has_value()};
    if (card_.tamper) card_.tamper(made);
    if (made.lost) return;
    state(stream).submit([&kernel, made = std::move(made)](Multiprocessor& processor) {
      processor.run(kernel, made.shape, made.parameter.data());
    });
  }

  void begin_capture(Stream stream) override {
    state(stream).live();
    state(stream).capture.emplace();
  }

  Graph end_capture(Stream stream) override {
    std::optional<Recording> recording = std::exchange(state(stream).capture, std::nullopt);
    if (!recording) fail("this stream is not being captured");
    const auto graph = std::make_shared<Recording>(std::move(*recording));
    const std::lock_guard lock(mutex_);
    return graphs_.emplace(to_handle<Graph>(graph.get()), graph).first->first;
  }

  void launch(Graph graph, Stream stream) override {
    std::unique_lock lock(mutex_);
    state(stream).live().push([recording = graphs_.at(graph)](Multiprocessor& processor) {
      for (const WorkStream::Task& task : *recording) task(processor);
    });
    lock.unlock();
    if (card_.waits_for_graphs) synchronize(stream);
  }

  void destroy(Graph graph) override {
    const std::lock_guard lock(mutex_);
    graphs_.erase(graph);
  }

 private:
  static StreamState& state(Stream stream) { return *from_handle<StreamState>(stream); }

  EventState latest(Event event) {
    const std::lock_guard lock(mutex_);
    return *from_handle<EventState>(event);
  }

  /// Like a real driver, it first lets the card finish. It is called from destructors, so it ignores failed streams.
  void forget(const std::uint8_t* memory) {
    std::unique_lock lock(mutex_);
    std::vector<WorkStream*> streams;
    for (StreamState& stream : streams_) streams.push_back(&stream.work);
    lock.unlock();
    for (WorkStream* stream : streams) stream->drain();
    memory_.forget(memory);
  }

  const EmulatedCard card_;
  const CardInfo info_;
  MemoryMap memory_;
  std::atomic<std::size_t> asked_to_pin_ = 0;
  std::mutex mutex_;
  std::list<StreamState> streams_;
  std::list<EventState> events_;
  std::map<Graph, std::shared_ptr<Recording>> graphs_;
};

}  // namespace

bool register_kernel(const KernelEntry& entry) {
  require(kernels().emplace(entry.name, entry).second, "kernels have distinct names");
  return true;
}

}  // namespace emulator

std::unique_ptr<Driver> open_emulator(const EmulatedCard& card) { return std::make_unique<emulator::Emulator>(card); }

std::vector<std::string_view> emulated_kernels() {
  std::vector<std::string_view> names;
  for (const auto& [name, kernel] : emulator::kernels()) names.push_back(name);
  return names;
}

}  // namespace varve::gpu
