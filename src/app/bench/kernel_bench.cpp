#include "app/bench/kernel_bench.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "app/bench/kernel_cases.h"
#include "app/bench/miss_bench.h"
#include "app/bench/stage_table.h"
#include "cpu/cpu_device.h"
#include "engine/devices.h"
#include "ops/no_misses.h"
#include "platform/pages.h"

namespace varve::bench {
namespace {

/// Ops of a narrow pass. Each has its own weights, so that none finds them in a cache.
constexpr int kCopies = 16;
constexpr int kPasses = 5;

std::unique_ptr<Device> open_device(const LoadOptions& options, cpu::WorkerPool& pool) {
  const DeviceChoice& choice = options.device;
  if (choice.kind != DeviceChoice::Kind::kCpu) {
    const int card = choice.cards.empty() ? 0 : choice.cards.front();
    const gpu::CardList list = find_cards(options);
    if (card < std::ssize(list.cards)) return open_card(card, options);
    if (choice.kind == DeviceChoice::Kind::kGpu) fail("there is no gpu:{}. {}", card, list.problem);
    log_warning("timing the CPU: {}", list.problem);
  }
  return std::make_unique<cpu::CpuDevice>(pool, instruction_set_for(options.simulate));
}

/// A device with memory and cached experts.
class Bench {
 public:
  explicit Bench(const LoadOptions& options)
      : pool_(options.threads.value_or(0)),
        device_(open_device(options, pool_)),
        card_(dynamic_cast<Accelerator*>(device_.get())),
        peaks_(measure_peaks(*device_, pool_)) {
    constexpr std::size_t kCardBytes = std::size_t{3} << 30, kHostBytes = std::size_t{2} << 30;
    memory_ = card_ != nullptr ? card_->reserve(kCardBytes) : pages_.emplace_back(kHostBytes).bytes();
    SyntheticData data(*device_, {});
    for (const FeedForwardTypes& types : expert_types()) {
      const FeedForward shape = SyntheticData::feed_forward_shape(types, kWidth, kExpertWidth);
      const std::span records = pages_.emplace_back(kExperts * shape.record_bytes()).bytes();
      data.fill_experts(shape, records);
      banks_.push_back({static_cast<int>(banks_.size()), kExperts, shape, records.data()});
    }
    if (card_ != nullptr) cache_experts();
    print_peaks(*device_, peaks_);
  }

  void time_ops(std::string_view only) {
    for (const int rows : {1, 4, kNarrowRows, card_ != nullptr ? 8192 : 256}) {
      const StageTable table(message("{} row{}", rows, rows == 1 ? "" : "s"), peaks_, TimeUnit::kMicroseconds);
      for (const KernelCase& kernel : kernel_cases(banks_)) {
        if (kernel.name.find(only) != std::string::npos && rows <= kernel.most_rows) time_op(kernel, rows, table);
      }
    }
  }

 private:
  void cache_experts() {
    // A pass has at most as many expert ops as there are banks, so each is attached several times.
    std::vector<ExpertBank> attached(kCopies);
    for (int i = 0; i < kCopies; ++i) {
      const ExpertBank& bank = banks_[i % banks_.size()];
      attached[i] = {i, kExperts, bank.shape, bank.records};
    }
    card_->attach(attached, host_);
    for (const ExpertBank& bank : banks_) {
      const std::size_t bytes = bank.shape.record_bytes();
      std::uint8_t* records = card_->reserve(kExperts * bytes).data();
      card_->upload(records, bank.records, kExperts * bytes);
      for (int index = bank.index; index < kCopies; index += static_cast<int>(banks_.size())) {
        for (int expert = 0; expert < kExperts; ++expert) card_->set_slot(index, expert, records + expert * bytes);
      }
    }
  }

  void time_op(const KernelCase& kernel, int rows, const StageTable& table) {
    const bool narrow = rows <= kNarrowRows;
    SyntheticData data(*device_, memory_);
    std::vector<std::function<void()>> ops(narrow ? kCopies : 1);
    for (auto& op : ops) op = kernel.prepare(*device_, data, rows);
    const auto issue = [&] {
      device_->begin_stage(kernel.name.c_str());
      for (const auto& op : ops) op();
    };
    const Pass pass{issue, narrow ? std::optional<std::uint64_t>(0) : std::nullopt};
    const std::size_t bytes = device_->scratch_bytes(pass);
    const std::span scratch(data.arena().take<std::uint8_t>(bytes), bytes);

    Profile profile{.context = kContext};
    device_->profile_into(&profile);
    device_->run(pass, scratch);
    profile.stages.clear();  // the first pass only warms up
    for (int i = 0; i < kPasses; ++i) device_->run(pass, scratch);
    device_->profile_into(nullptr);
    const int repeats = kPasses * static_cast<int>(ops.size());
    if (profile.stages.size() == 1) return table.add(profile.stages.front(), repeats);
    table.add(profile, repeats, kernel.name);
  }

  cpu::WorkerPool pool_;
  NoMisses host_;
  std::vector<Pages> pages_;
  std::unique_ptr<Device> device_;
  Accelerator* card_;
  Peaks peaks_;
  std::span<std::uint8_t> memory_;
  std::vector<ExpertBank> banks_;
};

}  // namespace

void time_kernels(const LoadOptions& options, std::string_view only) {
  if (only != "miss") Bench(options).time_ops(only);
  if (std::string_view("miss").find(only) != std::string_view::npos) {
    cpu::WorkerPool pool(options.threads.value_or(0));
    time_misses(pool);
  }
}

}  // namespace varve::bench
