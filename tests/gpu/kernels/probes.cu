#include "gpu/primitives.h"
#include "probes.h"

namespace varve::gpu {

VARVE_KERNEL(probe_lanes, kProbeLanes) {
  release_next();
  await_previous();
  const int block = (block_z() * grid_y() + block_y()) * grid_x() + block_x();
  const int thread = block * kProbeThreads + warp_index() * kWarpLanes + lane_index();
  const int32_t value = load_constant(args.values + thread);
  args.reports[thread] = {.from_lane_five = shuffle(value, 5),
                          .from_opposite = shuffle_xor(value, 31),
                          .sum_of_eight = lanes_sum<8>(value),
                          .warp_total = warp_sum(value),
                          .warp_highest = warp_max(value),
                          .arrival = atomic_add(args.counter, 1),
                          .multiples_of_three = ballot(value % 3 == 0),
                          .highest_of_four = lanes_max<4>(static_cast<float>(value))};
}

VARVE_KERNEL(probe_scalars, kProbeScalars) {
  await_previous();
  const auto [x, a, b, c] = args.cases[thread_index()];
  args.reports[thread_index()] = {.exponential = exponential(x),
                                  .log_one_plus = log_one_plus(absolute(x)),
                                  .inverse_root = inverse_square_root(absolute(x)),
                                  .sigmoid = sigmoid(x),
                                  .silu = silu(x),
                                  .low_half = half_to_float(a & 0xffff),
                                  .high_half = unpack_halves(a).y,
                                  .rounded = round_to_int(minimum(maximum(x, -100.0f), 100.0f)),
                                  .dot = dot4(a, b, 1000),
                                  .ones = popcount(a),
                                  .first_one = first_set_bit(a),
                                  .permuted = permute_bytes(a, b, c & 0xffff7777),
                                  .selected = select_bytes(a, b, c),
                                  .upper = upper_half(c),
                                  .packed = pack_halves(x, -x),
                                  .half = float_to_half(x),
                                  .fma = halves_fma(a, b, c),
                                  .sum = halves_add(a, b),
                                  .product = halves_mul(a, b)};
}

VARVE_KERNEL(probe_product, kProbeProduct) {
  await_previous();
  Half* a = shared_memory<Half>();
  Half* b = a + 16 * kProbeStride;
  for (int i = lane_index(); i < 256; i += kWarpLanes) {
    a[i / 16 * kProbeStride + i % 16].bits = float_to_half(args.a[i]);
    b[i / 16 * kProbeStride + i % 16].bits = float_to_half(args.b[i]);
  }
  warp_barrier();
  Accumulator sum{{1, 1, 1, 1, 1, 1, 1, 1}};
  const FragmentB right = args.b_transposed ? load_b_transposed(b, kProbeStride) : load_b(b, kProbeStride);
  multiply_add(sum, args.a_transposed ? load_a_transposed(a, kProbeStride) : load_a(a, kProbeStride), right);
  Accumulator chained{};
  multiply_add(chained, to_fragment_a(sum), right);
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    args.out[accumulator_row(j) * 16 + accumulator_column(j)] = sum.v[j];
    args.chained[accumulator_row(j) * 16 + accumulator_column(j)] = chained.v[j];
  }
}

VARVE_KERNEL(probe_reverse, kProbeReverse) {
  if (args.mistake != Mistake::kNoAwait) await_previous();
  Words4* pieces = shared_memory<Words4>();
  const int piece = block_x() * kProbeThreads + thread_index();
  prefetch_to_cache(args.input, 16);
  copy_async_16(pieces + thread_index(), args.input + 4 * piece + (args.mistake == Mistake::kMisalignedCopy),
                piece < args.valid);
  commit_copies();
  commit_copies();
  if (args.mistake == Mistake::kNoWaitForCopies) {
    wait_copies<2>();
  } else {
    wait_copies<1>();
  }
  if (args.mistake == Mistake::kHalfAWarp && lane_index() < 16) warp_barrier();
  if (args.mistake == Mistake::kSharedOverrun) pieces[kProbeThreads] = {};
  if (args.mistake != Mistake::kNoBarrier) block_barrier();
  reinterpret_cast<Words4*>(args.out)[piece] = pieces[kProbeThreads - 1 - thread_index()];
}

VARVE_KERNEL(probe_append, kProbeAppend) {
  release_next();
  await_previous();
  if (thread_index() == 0) *args.value = *args.value * 10 + args.digit;
}

VARVE_KERNEL(probe_handshake, kProbeHandshake) {
  constexpr uint64_t kPatienceNs = 20'000'000'000;
  await_previous();
  ProbeMailbox& mailbox = *args.mailbox;
  const uint64_t deadline = clock_ns() + kPatienceNs;
  float total = 0;
  for (uint32_t round = 1; round <= args.rounds; ++round) {
    if (thread_index() == 0) {
      store_to_host(&mailbox.question, round);
      while (load_from_host(&mailbox.answered) != round && clock_ns() < deadline) pause();
    }
    block_barrier();
    const Float4 answer = load_fresh(reinterpret_cast<const Float4*>(mailbox.answer));
    total += answer.x + answer.y + answer.z + answer.w;
    block_barrier();
  }
  if (thread_index() == kProbeThreads - 1) mailbox.total = total;
}

}  // namespace varve::gpu
