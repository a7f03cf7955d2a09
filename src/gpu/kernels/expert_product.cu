#include "gpu/kernels/experts.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

/// Tells the host the routes and, if any is a miss, the inputs.
VARVE_DEVICE void post(const NarrowExpertsArgs& args) {
  const Experts& op = args.op;
  const Mailbox& mailbox = args.mailbox;
  uint32_t* misses = shared_memory<uint32_t>();
  for (int row = warp_index(); row < op.rows; row += kMatvecWarps) {
    bool missed = false;
    if (lane_index() < op.used) {
      const Route route = op.routes[row * op.used + lane_index()];
      mailbox.routes[row * op.used + lane_index()] = route;
      missed = args.slots[route.expert] == nullptr;
    }
    const uint32_t mask = ballot(missed);
    if (lane_index() == 0) misses[row] = args.misses[row] = mask;
  }
  block_barrier();

  const int width = op.bank.shape.gate.columns;
  bool any = false;
  for (int row = 0; row < op.rows; ++row) {
    if (misses[row] == 0) continue;
    any = true;
    for (int i = row * width + 4 * thread_index(); i < (row + 1) * width; i += 4 * kMatvecThreads) {
      store4(mailbox.inputs + i, load4(op.input + i));
    }
  }
  if (!any) return;
  system_fence();
  block_barrier();
  if (thread_index() == 0) store_to_host(&mailbox.flags->posted, mailbox.turn);
}

/// The pairs that a block computes together, so that an expert is read once for all its rows.
template <int kRows>
struct Job {
  int pairs[kRows];
  int rows[kRows];
  int count;
};

/// Of the pairs that share an expert, every kRows-th leads a job with those after it. The others get no rows.
template <int kRows>
VARVE_DEVICE Job<kRows> routed_job(const Experts& op, int pair, int expert) {
  if constexpr (kRows == 1) return {{pair}, {0}, 1};
  int own_pair = -1;
  for (int i = lane_index() * op.used; lane_index() < op.rows && i < (lane_index() + 1) * op.used; ++i) {
    if (op.routes[i].expert == expert) own_pair = i;
  }
  const uint32_t users = ballot(own_pair >= 0), earlier = users & ((1u << (pair / op.used)) - 1);
  uint32_t left = popcount(earlier) % kRows == 0 ? users ^ earlier : 0;
  Job<kRows> job{{}, {}, minimum(kRows, popcount(left))};
  VARVE_UNROLL
  for (int i = 0; i < kRows; ++i, left &= left - 1) {
    job.rows[i] = maximum(first_set_bit(left), 0);
    job.pairs[i] = shuffle(own_pair, job.rows[i]);
  }
  return job;
}

template <int kRows>
VARVE_DEVICE Job<kRows> shared_job(const NarrowExpertsArgs& args, int first_row) {
  Job<kRows> job{{}, {}, minimum(kRows, args.op.rows - first_row)};
  VARVE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    job.rows[i] = first_row + i;
    job.pairs[i] = args.routed_pairs() + first_row + i;
  }
  return job;
}

template <int kRows>
VARVE_DEVICE void expert_product(const NarrowExpertsArgs& args) {
  release_next();
  const Experts& op = args.op;
  // The routes are two launches old by the second product, but only the wait says that they are complete.
  await_previous();
  if (block_y() == 0) {
    if (block_x() == 0 && !args.down) post(args);
    return;
  }

  const int pair = block_y() - 1;
  const bool routed = pair < args.routed_pairs();
  const NarrowExpertsArgs::Step& step = routed ? args.routed : args.shared;
  const int part = block_x() / step.blocks;
  if (part >= (args.down ? 1 : 2)) return;

  Weights weights = step.weights[part];
  Job<kRows> job;
  if (routed) {
    const int expert = op.routes[pair].expert;
    const uint8_t* record = args.slots[expert];
    if (record == nullptr) return;
    weights.matrix.data = record + reinterpret_cast<size_t>(weights.matrix.data);
    job = routed_job<kRows>(op, pair, expert);
    if (job.count == 0) return;
  } else {
    job = shared_job<kRows>(args, (pair - args.routed_pairs()) * kRows);
  }

  const Matrix& matrix = weights.matrix;
  const TileShare share = TileShare::whole_rows(matrix, block_x() - part * step.blocks, step.tile_shift);
  const auto hidden = [&](int row, int half) { return args.hidden + (2 * job.pairs[row] + half) * args.hidden_stride; };
  const TileProduct<kRows> product(weights, share, job.count, [&](int row, int column) {
    return args.down ? silu(load4(hidden(row, 0) + column)) * load4(hidden(row, 1) + column)
                     : load4(op.input + job.rows[row] * matrix.columns + column);
  });
  product.store(matrix, share,
                [&](int row) { return args.down ? args.outputs + job.pairs[row] * matrix.rows : hidden(row, part); });
}

}  // namespace

VARVE_KERNEL(expert_product_one, kExpertProduct.one) { expert_product<1>(args); }
VARVE_KERNEL(expert_product_few, kExpertProduct.few) { expert_product<kMatvecRows>(args); }

}  // namespace varve::gpu
