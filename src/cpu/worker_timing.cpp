#include "cpu/worker_timing.h"

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <set>

#include "base/stopwatch.h"
#include "cpu/expert_kernels.h"
#include "cpu/reference/reference_device.h"
#include "cpu/rows.h"
#include "ops/synthetic.h"
#include "platform/numa.h"
#include "platform/pages.h"

namespace varve::cpu {
namespace {

constexpr int kExperts = 180, kWidth = 2560, kHidden = 640;
constexpr int kRounds = 3;
constexpr double kWarmingSeconds = 0.01, kRoundSeconds = 0.03;
constexpr double kSteady = 1.25;

class ColdExperts {
 public:
  ColdExperts(WorkerPool& pool, std::optional<int> home) : records_(kExperts * bank_.shape.record_bytes()) {
    if (home) prefer_node(records_.bytes(), *home);
    ReferenceDevice device;
    SyntheticData data(device, {});
    inputs_ = data.host_floats(2 * kWidth);
    std::vector<std::uint8_t> record(bank_.shape.record_bytes());
    data.fill_experts(bank_.shape, record);
    pool.for_each(kExperts,
                  [&](int expert) { std::ranges::copy(record, row_at(records_.data(), expert, record.size())); });
    bank_.records = records_.data();
  }

  /// The mean, since a pass waits for its slow calls too.
  double seconds_a_call(ExpertKernels& kernels, double duration) {
    const auto began = std::chrono::steady_clock::now();
    int calls = 0;
    do {
      next_ = (next_ + 2) % kExperts;
      const std::array misses = {Miss{next_, inputs_.data(), outs_.data()},
                                 Miss{next_ + 1, inputs_.data(), row_at(outs_.data(), 1, kWidth)},
                                 Miss{next_ + 1, row_at(inputs_.data(), 1, kWidth), row_at(outs_.data(), 2, kWidth)}};
      kernels.compute(bank_, misses);
      ++calls;
    } while (seconds_since(began) < duration);
    return seconds_since(began) / calls;
  }

 private:
  ExpertBank bank_{
      0, kExperts,
      SyntheticData::feed_forward_shape({WeightType::IQ3_S, WeightType::IQ3_S, WeightType::IQ4_NL}, kWidth, kHidden)};
  Pages records_;
  std::vector<float> inputs_;
  std::vector<float> outs_ = std::vector<float>(3 * kWidth);
  int next_ = 0;
};

std::set<int> nodes_of(const WorkerLayout& layout) {
  std::set<int> nodes;
  for (const Core& core : usable_cores()) {
    if (std::ranges::count(layout, core.cpu) > 0) nodes.insert(core.node);
  }
  return nodes;
}

}  // namespace

LayoutTimes time_layouts(std::span<const WorkerLayout> layouts, std::optional<int> home, InstructionSet instructions) {
  std::map<std::set<int>, ColdExperts> experts_by_nodes;
  const auto time = [&](const WorkerLayout& layout) {
    if (layout.front() >= 0) pin_this_thread(layout.front());
    WorkerPool pool(layout);
    ExpertKernels kernels(pool, instructions);
    ColdExperts& experts = experts_by_nodes.try_emplace(nodes_of(layout), pool, home).first->second;
    experts.seconds_a_call(kernels, kWarmingSeconds);
    return experts.seconds_a_call(kernels, kRoundSeconds);
  };
  // The layouts take turns, so that a disturbance spoils one round of each rather than all of one.
  std::vector<std::array<double, kRounds>> rounds(layouts.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      rounds[i].at(round) = std::async(std::launch::async, time, layouts[i]).get();  // on a thread that may stay pinned
    }
  }
  LayoutTimes times{.steady = true};
  for (std::array<double, kRounds>& seconds : rounds) {
    std::ranges::sort(seconds);
    times.seconds.push_back(seconds[0]);
    times.steady = times.steady && seconds[1] < seconds[0] * kSteady;
  }
  return times;
}

}  // namespace varve::cpu
