// Experts are summed in router order, so the result does not depend on where or when each was computed.

#include "gpu/kernels/experts.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {
namespace {

/// `output(rank, column)` gives four values of the row's expert of that rank.
template <class Output>
VARVE_DEVICE void sum_row(const Experts& op, int row, const float* shared, int threads, Output output) {
  constexpr int kTogether = 5;
  const int width = op.shared.down.rows;
  const float shared_weight = sigmoid(op.shared_scores[row]);
  for (int column = 4 * thread_index(); column < width; column += 4 * threads) {
    const Float4 from_shared = load4(shared + column);
    Float4 sum{};
    for (int first = 0; first < op.used; first += kTogether) {
      Float4 values[kTogether];
      float weights[kTogether];
      VARVE_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const int rank = minimum(first + i, op.used - 1);
        values[i] = output(rank, column);
        weights[i] = op.routes[row * op.used + rank].weight;
      }
      VARVE_UNROLL
      for (int i = 0; i < kTogether; ++i) sum = sum + values[i] * (first + i < op.used ? weights[i] : 0);
    }
    store4(op.out + static_cast<size_t>(row) * width + column, sum + from_shared * shared_weight);
  }
}

/// Gives up in the end, and for the rest of the pass, so that a stalled host cannot hang the card.
VARVE_DEVICE void await_host(const Mailbox& mailbox) {
  const uint64_t began = clock_ns();
  for (unsigned polls = 1; load_from_host(&mailbox.flags->served) < mailbox.turn; ++polls) {
    pause();
    if (polls % 1024 != 0) continue;
    if (load_from_host(&mailbox.flags->abandoned)) return;
    if (clock_ns() - began > mailbox.patience_ns) return store_to_host(&mailbox.flags->abandoned, 1);
  }
}

}  // namespace

VARVE_KERNEL(sum_narrow_experts, kSumNarrowExperts) {
  release_next();
  await_previous();
  const int row = block_x(), width = args.op.shared.down.rows;
  const int32_t misses = args.plan->for_host[row];
  if (misses != 0) {
    if (thread_index() == 0) await_host(args.mailbox);
    block_barrier();
  }
  const float* shared = args.outputs + (args.routed_pairs() + row) * width;
  sum_row(args.op, row, shared, kSumNarrowExperts.threads, [&](int rank, int column) {
    const float* outputs = misses >> rank & 1 ? args.mailbox.outputs : args.outputs;
    return load_fresh(reinterpret_cast<const Float4*>(outputs + (row * args.op.used + rank) * width + column));
  });
}

VARVE_KERNEL(sum_wide_experts, kSumWideExperts) {
  release_next();
  await_previous();
  const int row = block_x();
  const size_t width = args.op.shared.down.rows;
  sum_row(args.op, row, args.shared + row * width, kSumWideExperts.threads, [&](int rank, int column) {
    return load4(args.routed + args.places[row * args.op.used + rank] * width + column);
  });
}

}  // namespace varve::gpu
