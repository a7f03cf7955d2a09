// Experts are summed in router order, so the result does not depend on where or when each was computed.

#include "gpu/kernels/experts.h"
#include "gpu/kernels/link_limit.h"
#include "gpu/kernels/narrow_experts.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {

// The plan and the routes were complete before this could start.
VARVE_KERNEL(sum_narrow_experts, kSumNarrowExperts) {
  release_next();
  const Experts& op = args.op;
  const int row = block_y(), width = op.shared.down.rows;
  const int wanted = 4 * (block_x() * kSumNarrowExperts.threads + thread_index()), column = minimum(wanted, width - 4);
  const uint32_t for_host = load_fresh(args.plan->for_host + row), for_card = load_fresh(args.plan->for_card + row);
  const float own_weight = load_fresh(&op.routes[row * op.used + minimum(lane_index(), op.used - 1)].weight);
  const float shared_weight = sigmoid(load_fresh(op.shared_scores + row));
  const float* sources[kMaxExpertsUsed];
  VARVE_UNROLL
  for (int rank = 0; rank < kMaxExpertsUsed; ++rank) {
    sources[rank] = for_host >> rank & 1 ? args.mailbox.outputs + (row * op.used + rank) * width
                                         : args.routed.outputs + ExpertJob::place_of(row, rank) * width;
  }
  await_previous();

  const uint64_t began = args.link_limit != nullptr ? clock_ns() : 0;
  Float4 outputs[kMaxExpertsUsed] = {};
  if (wanted == 0 && row == 0) hint_to_host(&args.mailbox.flags->summed, args.mailbox.turn);
  const Float4 from_shared = load4(args.shared.outputs + row * width + column);
  VARVE_UNROLL
  for (int rank = 0; rank < kMaxExpertsUsed; ++rank) {
    if ((for_card | for_host) >> rank & 1) outputs[rank] = load4(sources[rank] + column);
  }
  Float4 sum{};
  VARVE_UNROLL
  for (int rank = 0; rank < kMaxExpertsUsed; ++rank) sum = sum + outputs[rank] * shuffle(own_weight, rank);
  if (wanted < width) store4(op.out + row * width + column, sum + from_shared * shared_weight);
  if (wanted == 0 && for_host != 0) hold_link(args.link_limit, sizeof(float) * width * popcount(for_host), began);
}

VARVE_KERNEL(sum_wide_experts, kSumWideExperts) {
  constexpr int kTogether = 5;
  release_next();
  await_previous();
  const Experts& op = args.op;
  const size_t row = block_x(), width = op.shared.down.rows;
  const float shared_weight = sigmoid(op.shared_scores[row]) * args.shared.scales[row];
  for (size_t column = 4 * thread_index(); column < width; column += 4 * kSumWideExperts.threads) {
    const Float4 from_shared = load4(args.shared.halves + row * width + column);
    Float4 sum{};
    for (int first = 0; first < op.used; first += kTogether) {
      Float4 values[kTogether];
      float weights[kTogether];
      VARVE_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const size_t pair = row * op.used + minimum(first + i, op.used - 1);
        values[i] = load4(args.routed.halves + args.places[pair] * width + column);
        weights[i] = op.routes[pair].weight * args.routed.scales[args.places[pair]];
      }
      VARVE_UNROLL
      for (int i = 0; i < kTogether; ++i) sum = sum + values[i] * (first + i < op.used ? weights[i] : 0);
    }
    store4(op.out + row * width + column, sum + from_shared * shared_weight);
  }
}

}  // namespace varve::gpu
