#include "app/bench/miss_bench.h"

#include <algorithm>
#include <vector>

#include "app/bench/kernel_cases.h"
#include "app/bench/median.h"
#include "app/bench/peaks.h"
#include "base/stopwatch.h"
#include "cpu/cpu_device.h"
#include "cpu/rows.h"
#include "platform/pages.h"

namespace varve::bench {
namespace {

using enum WeightType;
using cpu::InstructionSet;

constexpr FeedForwardTypes kTypes[] = {
    {IQ2_S, IQ2_S, Q2_0}, {IQ3_XXS, IQ3_XXS, IQ4_NL}, {IQ3_S, IQ3_S, IQ4_NL}, {IQ4_XS, IQ4_XS, IQ4_NL}};

struct Call {
  int experts;
  int rows;  // of each
};

constexpr Call kCalls[] = {{1, 1}, {1, 2}, {1, 4}, {1, 16}, {3, 1}, {3, 2}, {3, 4}};

/// A bank that is far larger than any cache, and is read in an order that leaves every expert cold.
class ColdBank {
 public:
  ColdBank(SyntheticData& data, const FeedForwardTypes& types)
      : bank_{0, kExperts, SyntheticData::feed_forward_shape(types, kWidth, kExpertWidth)},
        records_(kExperts * bank_.shape.record_bytes()),
        inputs_(data.host_floats(kNarrowRows * kWidth)) {
    data.fill_experts(bank_.shape, records_.bytes());
    bank_.records = records_.data();
  }

  double expert_bytes() const { return static_cast<double>(bank_.shape.record_bytes()); }

  double median_seconds(cpu::ExpertKernels& kernels, const Call& call) {
    constexpr int kTries = 41, kStride = 77;
    std::vector<float> outs(call.experts * call.rows * kWidth);
    std::vector<double> times(kTries);
    for (double& time : times) {
      std::vector<Miss> misses;
      for (int i = 0; i < call.experts; ++i) {
        last_ = (last_ + kStride) % kExperts;
        for (int row = 0; row < call.rows; ++row) {
          misses.push_back(
              {last_, cpu::row_at(inputs_.data(), row, kWidth), cpu::row_at(outs.data(), misses.size(), kWidth)});
        }
      }
      std::ranges::sort(misses, {}, &Miss::expert);
      time = seconds_of([&] { kernels.compute(bank_, misses); });
    }
    return median(times);
  }

 private:
  ExpertBank bank_;
  Pages records_;
  std::vector<float> inputs_;
  int last_ = 0;
};

}  // namespace

void time_misses(cpu::WorkerPool& pool) {
  const double rate = host_read_rate(pool);
  fmt::print("\nA missed expert on {} threads that read {:.0f} GB/s: median us, by experts x rows in a call\n",
             pool.threads(), rate / 1e9);
  fmt::print("{:<26}{:>8}", "", "floor");
  for (const Call& call : kCalls) fmt::print("{:>8}", message("{}x{}", call.experts, call.rows));
  fmt::print("\n");

  cpu::CpuDevice device(pool);
  SyntheticData data(device, {});
  for (const FeedForwardTypes& types : kTypes) {
    ColdBank bank(data, types);
    for (const InstructionSet set : {InstructionSet::kAvx2, InstructionSet::kAvxVnni, InstructionSet::kAvx512}) {
      if (cpu::best_instruction_set(set) != set) continue;
      cpu::ExpertKernels kernels(pool, set);
      fmt::print("{:<16}{:<10}{:>8.1f}", name_of(types), cpu::name_of(set), 1e6 * bank.expert_bytes() / rate);
      for (const Call& call : kCalls) fmt::print("{:>8.1f}", 1e6 * bank.median_seconds(kernels, call) / call.experts);
      fmt::print("\n");
    }
  }
}

}  // namespace varve::bench
