#include "gpu/gpu_device.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "base/stopwatch.h"
#include "gpu/background_copies.h"
#include "gpu/experts/narrow_experts.h"
#include "gpu/experts/wide_experts.h"
#include "gpu/launch/attention.h"
#include "gpu/launch/block_draft.h"
#include "gpu/launch/delta_net.h"
#include "gpu/launch/hot_blocks.h"
#include "gpu/launch/hyper.h"
#include "gpu/launch/ngram.h"
#include "gpu/launch/rows.h"
#include "gpu/launch/sample.h"
#include "gpu/launch/vision.h"
#include "gpu/timeline.h"
#include "gpu/uploader.h"

namespace varve::gpu {
namespace {

class Card final : public GpuDevice {
 public:
  Card(std::unique_ptr<Driver> driver, std::chrono::milliseconds patience)
      : driver_(std::move(driver)), patience_(patience) {}

  Driver& driver() override { return *driver_; }
  void skip_misses_after(int ranks) override {
    forget_recordings();
    needed_ranks_ = ranks;
  }
  std::string name() const override { return driver_->info().name; }
  KvType kv_type() const override { return KvType::kF16; }

  std::size_t free_bytes() const override { return driver_->free_bytes(); }
  std::span<std::uint8_t> reserve(std::size_t bytes) override { return {driver_->allocate(bytes), bytes}; }
  bool pin(std::span<const std::uint8_t> memory) override { return driver_->pin(memory); }
  void unpin(std::span<const std::uint8_t> memory) override { driver_->unpin(memory); }

  void upload(void* to, const void* from, std::size_t bytes) override {
    queue_.int8_copy().outdate();
    if (!queue_.measuring()) uploader_.upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    if (!queue_.measuring() && bytes > 0) driver_->copy(to, from, bytes, queue_.stream());
    synchronize();
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    queue_.int8_copy().outdate();
    if (!queue_.measuring()) copy_on_card(queue_, to, from, bytes);
    under_way_ = true;
  }
  void zero(void* to, std::size_t bytes) override {
    queue_.int8_copy().outdate();
    if (!queue_.measuring() && bytes > 0) driver_->zero(to, bytes, queue_.stream());
    under_way_ = true;
  }
  void* allocate_mapped(std::size_t bytes) override { return driver_->allocate_mapped(bytes); }

  void attach(std::span<const ExpertBank> banks, ExpertHost& host) override {
    if (banks.empty()) return;
    slots_ = std::make_unique<SlotTable>(queue_, banks);
    narrow_ = std::make_unique<NarrowExperts>(products_, *slots_, host, patience_);
    wide_ = std::make_unique<WideExperts>(products_, uploader_, *slots_, host);
  }
  void set_slot(int bank, int expert, const std::uint8_t* record) override { slots_->set(bank, expert, record); }

  void offer_landings(int bank, std::span<std::uint8_t* const> slots, PullShare share) override {
    if (driver_->info().reads_pinned) slots_->set_landings(bank, slots, share);
  }

  void use_hot_parts(std::span<std::uint8_t* const> parts) override { hot_blocks_.use(parts); }

  CopyTicket copy_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) override {
    // The slot may have been a sequence's state a moment ago.
    if (std::exchange(under_way_, false)) background_.wait_for(queue_.stream());
    return serving_ ? background_.keep_back(to, from, bytes) : background_.start(to, from, bytes);
  }
  CopyTicket landed() override { return background_.landed(); }
  void await(CopyTicket ticket) override { background_.await(ticket); }

  void download_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) override {
    downloads_.wait_for(queue_.stream());
    last_download_ = downloads_.start(to, from, bytes);
  }
  void finish_downloads() override { downloads_.await(last_download_); }

  std::size_t scratch_bytes(const Pass& pass) override;
  void run(const Pass& pass, std::span<std::uint8_t> scratch) override;
  void hold_scratch(std::size_t bytes) override { queue_.scratch().restart_at(bytes); }

  void profile_into(Profile* profile) override {
    forget_recordings();
    timeline_ = profile != nullptr ? std::make_unique<Timeline>(queue_, *profile) : nullptr;
  }
  void begin_stage(const char* stage) override {
    if (timeline_) timeline_->begin_stage(stage);
  }

  void project(const Project& op) override {
    count(op);
    products_.project(op);
  }
  void hyper_read(const HyperRead& op) override {
    count(op);
    gpu::hyper_read(products_, op);
  }
  void delta_net(const DeltaNet& op) override {
    count(op);
    // A narrow one reads its state before it waits, and the leg before it may still be writing that.
    if (std::exchange(last_delta_state_, op.state_offset) == op.state_offset) queue_.forbid_overlap();
    gpu::delta_net(queue_, op);
  }
  void select_blocks(const SelectBlocks& op) override {
    count(op);
    gpu::select_blocks(queue_, op);
  }
  void attend(const Attend& op) override {
    count(op);
    gpu::attend(queue_, op, hot_blocks_.in_use() ? &hot_blocks_ : nullptr);
  }
  void ngram_mix(const NgramMix& op) override { gpu::ngram_mix(queue_, op); }
  void swiglu(const SwiGlu& op) override { gpu::swiglu(queue_, op); }
  void copy_rows(const CopyRows& op) override { queue_.launch(kCopyRows, {op.rows}, 0, op); }
  void residual_write(const ResidualWrite& op) override {
    queue_.launch(kResidualWrite, {op.residual.rows, op.residual.streams}, 0, op);
  }
  void norm_read(const NormRead& op) override { gpu::norm_read(queue_, op); }
  void route(const RouteRows& op) override { gpu::route(queue_, op); }
  void experts(const Experts& op) override {
    require(slots_ != nullptr, "the banks are attached");
    count(op);
    if (op.rows <= kNarrowRows) return narrow_->launch(op, nullptr, script_->turns, capturing_, needed_ranks_);
    const Arena::Scope scope(queue_.scratch());
    wide_experts(op, products_.as_halves(op.input, op.rows, op.shared.gate.columns));
  }
  void sample(const Sample& op) override {
    count(op);
    gpu::sample(queue_, op);
  }
  VisionOps& vision_ops() override { return vision_; }
  BlockDraftOps& block_draft_ops() override { return block_draft_ops_; }
  void mixture(const Project& scoring, const RouteRows& routing, const Experts& mixing) override {
    require(slots_ != nullptr, "the banks are attached");
    if (mixing.rows > kNarrowRows) return wide_mixture(scoring, routing, mixing);
    begin_stage("experts");
    count(scoring);
    count(mixing);
    const Routing fused{scoring, routing};
    narrow_->launch(mixing, &fused, script_->turns, capturing_, needed_ranks_);
  }

 private:
  /// The host's part in a pass, learnt while its ops are issued.
  struct Script {
    std::vector<NarrowExperts::Turn> turns;
    Timeline::Marks marks;
  };
  struct Recording {
    Graph graph;
    Script script;
    std::uint64_t launches;
    std::uint64_t last_replay;
  };

  template <class Op>
  void count(const Op& op) {
    if (timeline_) timeline_->count(op);
  }

  void synchronize() {
    driver_->synchronize(queue_.stream());
    under_way_ = false;
  }
  void wide_mixture(const Project& scoring, const RouteRows& routing, const Experts& mixing);
  void wide_experts(const Experts& op, const HalfRows& input);
  Script issue(const Pass& pass);
  const Recording& recording_of(const Pass& pass, const std::uint8_t* scratch);
  void trim_recordings();
  void forget_recordings();
  void replay(const Pass& pass, const Recording& recording);
  void serve(const Pass& pass, const Script& script);
  void conclude(const Script& script);
  void abandon_pass();

  std::unique_ptr<Driver> driver_;
  std::chrono::milliseconds patience_;
  int needed_ranks_ = kMaxExpertsUsed;
  Queue queue_{*driver_};
  Uploader uploader_{queue_};
  Products products_{queue_};
  CardBlockDraftOps block_draft_ops_{queue_};
  HotBlocks hot_blocks_{queue_};
  CardVision vision_{queue_};
  BackgroundCopies background_{*driver_};
  BackgroundCopies downloads_{*driver_};
  CopyTicket last_download_ = 0;
  std::unique_ptr<SlotTable> slots_;
  std::unique_ptr<NarrowExperts> narrow_;
  std::unique_ptr<WideExperts> wide_;
  std::unique_ptr<Timeline> timeline_;
  /// By key, scratch and whether there are stubs.
  std::map<std::tuple<std::uint64_t, const std::uint8_t*, bool>, Recording> recordings_;
  std::uint64_t replays_ = 0;
  std::optional<std::size_t> last_delta_state_;  // its offset, in this pass
  Script* script_ = nullptr;
  bool awaited_ = true;
  bool capturing_ = false;
  bool serving_ = false;
  bool under_way_ = false;  // work that neither the host nor the background copies have waited for
};

void Card::wide_mixture(const Project& scoring, const RouteRows& routing, const Experts& mixing) {
  require(scoring.input == mixing.input, "the router reads what the experts do");
  const Arena::Scope scope(queue_.scratch());
  begin_stage("router");
  count(scoring);
  const HalfRows input = products_.as_halves(mixing.input, mixing.rows, mixing.shared.gate.columns);
  wide_->forecast().route(scoring, routing, input, mixing.bank.index);
  begin_stage("experts");
  count(mixing);
  wide_experts(mixing, input);
}

void Card::wide_experts(const Experts& op, const HalfRows& input) {
  require(!capturing_, "only narrow passes are recorded");
  require(awaited_ || queue_.measuring(), "a pass with experts is awaited");
  wide_->launch(op, input);
}

Card::Script Card::issue(const Pass& pass) {
  Script script;
  script_ = &script;
  awaited_ = pass.awaited;
  last_delta_state_.reset();
  if (timeline_ && !queue_.measuring()) timeline_->begin(script.marks);
  pass.issue();
  if (timeline_) timeline_->end();
  script_ = nullptr;
  return script;
}

std::size_t Card::scratch_bytes(const Pass& pass) {
  queue_.measure_scratch();
  if (wide_) wide_->begin_pass({});
  issue(pass);
  const std::size_t bytes = queue_.scratch().peak() + (wide_ ? wide_->staging_bytes() : 0);
  queue_.use_scratch({});
  return bytes;
}

void Card::run(const Pass& pass, std::span<std::uint8_t> scratch) {
  queue_.use_scratch(scratch);
  background_.mark();
  if (slots_ && pass.awaited) {
    slots_->publish();
    narrow_->reset_mailbox();
    wide_->begin_pass(scratch.first(scratch.size() / kDeviceAlignment * kDeviceAlignment));
  }
  try {
    if (pass.key && driver_->info().replays_graphs) {
      replay(pass, recording_of(pass, scratch.data()));
    } else {
      const Script script = issue(pass);
      under_way_ = true;
      if (pass.awaited || timeline_) conclude(script);
    }
  } catch (...) {
    abandon_pass();
    throw;
  }
  if (wide_) wide_->end_pass();
}

void Card::replay(const Pass& pass, const Recording& recording) {
  const Script& script = recording.script;
  require(pass.awaited || script.turns.empty(), "a pass with experts is awaited");
  // Copies that start in this pass's lulls wait for what came before it, and not for its end.
  if (!script.turns.empty() && std::exchange(under_way_, false)) background_.wait_for(queue_.stream());
  driver_->launch(recording.graph, queue_.stream());
  under_way_ = script.turns.empty();
  if (!script.turns.empty()) {
    serve(pass, script);
  } else if (pass.meanwhile) {
    pass.meanwhile();
  }
  if (pass.awaited || timeline_) conclude(script);
}

/// The link is idle from the end of one layer's experts to the start of the next's, for about as long as one copy
/// takes. At any other time a copy would halve the speed of the pulls that the card is waiting for.
void Card::serve(const Pass& pass, const Script& script) {
  constexpr std::size_t kCopiesBesideTheHead = 4;
  serving_ = true;
  narrow_->serve(script.turns, [&](bool last) {
    background_.release(last ? kCopiesBesideTheHead : 1);
    if (last && pass.meanwhile) pass.meanwhile();
  });
  serving_ = false;
}

const Card::Recording& Card::recording_of(const Pass& pass, const std::uint8_t* scratch) {
  const std::tuple key{pass.key.value_or(0), scratch, hot_blocks_.in_use()};
  auto known = recordings_.find(key);
  if (known == recordings_.end()) {
    trim_recordings();
    const std::uint64_t launches_before = queue_.launches();
    driver_->begin_capture(queue_.stream());
    capturing_ = true;
    Script script = issue(pass);
    capturing_ = false;
    const Graph graph = driver_->end_capture(queue_.stream());
    known = recordings_.emplace(key, Recording{graph, std::move(script), queue_.launches() - launches_before}).first;
  }
  known->second.last_replay = ++replays_;
  return known->second;
}

/// A launch takes kilobytes of RAM and of the card's memory, and a pass of Flash-Next has 700. Without a limit, rare
/// shapes would go on adding to that for hours.
void Card::trim_recordings() {
  constexpr std::uint64_t kMostPasses = 64, kMostLaunches = 45'000;
  std::uint64_t launches = 0, longest = 0;
  for (const auto& [key, recording] : recordings_) {
    launches += recording.launches;
    longest = std::max(longest, recording.launches);
  }
  while (launches > std::min(kMostPasses * longest, kMostLaunches)) {
    const auto oldest =
        std::ranges::min_element(recordings_, {}, [](const auto& each) { return each.second.last_replay; });
    launches -= oldest->second.launches;
    driver_->destroy(oldest->second.graph);
    recordings_.erase(oldest);
  }
}

void Card::forget_recordings() {
  for (const auto& [key, recording] : recordings_) driver_->destroy(recording.graph);
  recordings_.clear();
}

void Card::conclude(const Script& script) {
  synchronize();
  if (narrow_) narrow_->report(script.turns);
  if (!timeline_) return;
  const auto began = std::chrono::steady_clock::now();
  timeline_->collect(script.marks);
  if (!script.turns.empty()) {
    timeline_->profile().stage(script.marks.expert_stage).work.bytes -=
        static_cast<double>(narrow_->spared_bytes(script.turns));
  }
  timeline_->profile().overhead_seconds += seconds_since(began);
}

/// Afterwards nothing of the pass still runs, and the next can begin.
void Card::abandon_pass() {
  serving_ = false;
  if (timeline_) timeline_->end();
  if (std::exchange(capturing_, false)) driver_->destroy(driver_->end_capture(queue_.stream()));
  if (wide_) wide_->end_pass();
  synchronize();
}

}  // namespace

std::unique_ptr<GpuDevice> make_device(std::unique_ptr<Driver> driver, std::chrono::milliseconds patience) {
  constexpr std::chrono::milliseconds kBeforeTheWatchdog{1500};  // a failed pass is better than a reset card
  if (driver->info().has_watchdog) patience = std::min(patience, kBeforeTheWatchdog);
  return std::make_unique<Card>(std::move(driver), patience);
}

}  // namespace varve::gpu
