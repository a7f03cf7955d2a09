#pragma once

// Kernels that do nothing but measure what a card is capable of.

#include "gpu/kernel.h"

namespace varve::gpu {

struct ReadMemoryArgs {
  uint8_t* memory;
  size_t bytes;  // a multiple of 16
  int32_t times;
};
inline constexpr Kernel<ReadMemoryArgs> kReadMemory{"read_memory", 512};

struct BusyMatrixArgs {
  float* out;  // [threads]
  int32_t rounds;
};
inline constexpr Kernel<BusyMatrixArgs> kBusyMatrixUnits{"busy_matrix_units", 128, 4};
inline constexpr int kBusyMatrixSums = 4;
inline constexpr int kBusyMatrixSharedBytes = 16 * 16 * sizeof(Half);
/// For one round of one block.
inline constexpr double kBusyMatrixFlops = 2.0 * 16 * 16 * 16 * kBusyMatrixSums * kBusyMatrixUnits.threads / kWarpLanes;

}  // namespace varve::gpu
