#include "app/bench/peaks.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "base/stopwatch.h"
#include "gpu/card_rates.h"
#include "gpu/gpu_device.h"
#include "ops/synthetic.h"
#include "platform/pages.h"

namespace varve::bench {
namespace {

constexpr int kTries = 4;

/// The better of a float and an int8 product whose operands stay in the cache.
double cpu_arithmetic_rate(Device& device) {
  constexpr int kRows = 64, kOutputs = 4096, kColumns = 512;
  const Pages memory(std::size_t{32} << 20);
  SyntheticData data(device, memory.bytes());
  double best = 0;
  for (const WeightType type : {WeightType::BF16, WeightType::Q4_0}) {
    const Projection part{data.matrix(type, kOutputs, kColumns), data.floats(std::size_t{kRows} * kOutputs)};
    const Project op{kRows, data.floats(std::size_t{kRows} * kColumns), 1, {part}};
    best = std::max(best, work_of(op).flops / least_seconds_of(4 * kTries, [&] { device.project(op); }));
  }
  return best;
}

Peaks card_peaks(gpu::Driver& driver, double host_memory) {
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20;
  // A loaded model leaves little of the card.
  const std::size_t bytes = std::min(driver.free_bytes() * 7 / 8 / kPieceBytes, std::size_t{16}) * kPieceBytes;
  const gpu::CardRates rates = gpu::measure_rates(driver, bytes);
  return {rates.memory, rates.arithmetic, host_memory, rates.link};
}

}  // namespace

double host_read_rate(cpu::WorkerPool& pool) {
  constexpr std::size_t kPieceBytes = kHugePageBytes, kLineBytes = 64;
  constexpr int kPieces = 512;  // far more than any cache
  const Pages memory(kPieces * kPieceBytes);
  pool.for_each(kPieces, [&](int piece) { std::memset(memory.data() + piece * kPieceBytes, 1, kPieceBytes); });
  std::atomic<unsigned> total = 0;
  const auto read = [&](int piece) {
    const std::uint8_t* bytes = memory.data() + piece * kPieceBytes;
    unsigned sum = 0;
    for (std::size_t i = 0; i < kPieceBytes; i += kLineBytes) sum += bytes[i];
    total += sum;
  };
  return static_cast<double>(memory.size()) / least_seconds_of(kTries, [&] { pool.for_each(kPieces, read); });
}

double Peaks::floor_seconds(const Work& work) const { return std::max(work.bytes / memory, work.flops / arithmetic); }

Peaks measure_peaks(Device& device, cpu::WorkerPool& pool) {
  const double host_memory = host_read_rate(pool);
  if (auto* card = dynamic_cast<gpu::GpuDevice*>(&device)) return card_peaks(card->driver(), host_memory);
  return {host_memory, cpu_arithmetic_rate(device), host_memory, std::nullopt};
}

void print_peaks(const Device& device, const Peaks& peaks) {
  fmt::print("{}: memory {:.0f} GB/s, arithmetic {:.3g} TFLOP/s", device.name(), peaks.memory / 1e9,
             peaks.arithmetic / 1e12);
  if (peaks.link) fmt::print(", link {:.1f} GB/s; host memory {:.1f} GB/s", *peaks.link / 1e9, peaks.host_memory / 1e9);
  fmt::print("\n");
}

}  // namespace varve::bench
