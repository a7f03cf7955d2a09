#pragma once

#include <optional>

#include "cpu/worker_pool.h"
#include "ops/device.h"
#include "ops/profile.h"

namespace varve::bench {

/// What a device was measured to be capable of, in bytes and operations a second.
struct Peaks {
  double memory;
  double arithmetic;  // a card's matrix units on halves, or the CPU's own kernels on floats in its cache
  double host_memory;
  std::optional<double> link;

  /// No kernel does `work` in less time.
  double floor_seconds(const Work& work) const;
};

/// In bytes a second, on all the pool's threads.
double host_read_rate(cpu::WorkerPool& pool);

/// It takes about a second, and a card needs 256 MiB free.
Peaks measure_peaks(Device& device, cpu::WorkerPool& pool);

void print_peaks(const Device& device, const Peaks& peaks);

}  // namespace varve::bench
