#include "gpu/kernels/peaks.h"
#include "gpu/primitives.h"

namespace varve::gpu {

VARVE_KERNEL(read_memory, kReadMemory) {
  await_previous();
  auto* words = reinterpret_cast<Words4*>(args.memory);
  const int count = static_cast<int>(args.bytes / sizeof(Words4)), stride = grid_x() * kReadMemory.threads;
  uint32_t sum = 0;
  for (int time = 0; time < args.times; ++time) {
    for (int i = block_x() * kReadMemory.threads + thread_index(); i < count; i += stride) {
      const Words4 value = words[i];
      sum += value.x ^ value.y ^ value.z ^ value.w;
    }
  }
  if (sum == 1) words->x = sum;  // or the loads would be dropped
}

VARVE_KERNEL(busy_matrix_units, kBusyMatrixUnits) {
  await_previous();
  // Zeros would draw less power, and so run faster than real values do.
  Half* tile = shared_memory<Half>();
  for (int i = thread_index(); i < 16 * 16; i += kBusyMatrixUnits.threads) {
    tile[i].bits = float_to_half(static_cast<float>(i * 37 % 101 - 50) * 0.0013f);
  }
  block_barrier();
  const FragmentA a = load_a(tile, 16);
  const FragmentB b = load_b_transposed(tile, 16);
  Accumulator sums[kBusyMatrixSums];
  VARVE_UNROLL
  for (int i = 0; i < 8 * kBusyMatrixSums; ++i) sums[i / 8].v[i % 8] = static_cast<float>(i);
  for (int round = 0; round < args.rounds; ++round) {
    VARVE_UNROLL
    for (Accumulator& sum : sums) multiply_add(sum, a, b);
  }
  float total = 0;
  VARVE_UNROLL
  for (int i = 0; i < 8 * kBusyMatrixSums; ++i) total += sums[i / 8].v[i % 8];
  args.out[thread_index()] = total;
}

}  // namespace varve::gpu
