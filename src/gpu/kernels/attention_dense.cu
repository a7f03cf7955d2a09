// Attention for many consecutive tokens that read all their positions. Two warps share 16 queries, half the dimensions
// each, which keeps queries and outputs in any card's registers; they swap their partial scores in shared memory.
// The block's first warps fetch keys while values are in use, and the next ones values while keys are.

#include "gpu/kernels/attention_tile.h"
#include "gpu/kernels/row_softmax.h"

namespace varve::gpu {
namespace {

constexpr int kSize = kAttentionHeadSize;
constexpr int kStride = DenseShared::kHeadStride;
constexpr int kSlices = kSize / 2 / 16;
constexpr int kParts = kStepPositions / 16;

using Scores = Accumulator[kParts];

VARVE_DEVICE int first_query() { return warp_index() / 2 * 16; }
VARVE_DEVICE int first_dimension() { return warp_index() % 2 * (kSize / 2); }

VARVE_DEVICE void post_scores(DenseShared& shared, const Scores& scores) {
  VARVE_UNROLL
  for (int i = 0; i < 2 * kParts; ++i) {
    const float* v = scores[i / 2].v + i % 2 * 4;
    *reinterpret_cast<FourFloats*>(shared.step.scores[warp_index()][i][lane_index()]) = {v[0], v[1], v[2], v[3]};
  }
}

VARVE_DEVICE void add_partners_scores(const DenseShared& shared, Scores& scores) {
  VARVE_UNROLL
  for (int i = 0; i < 2 * kParts; ++i) {
    const FourFloats four = load_floats(shared.step.scores[warp_index() ^ 1][i][lane_index()]);
    VARVE_UNROLL
    for (int j = 0; j < 4; ++j) scores[i / 2].v[i % 2 * 4 + j] += four.v[j];
  }
}

template <class Fetch>
VARVE_DEVICE void attend_dense(const AttendArgs& args) {
  release_next();
  const Attend& op = args.op;
  const TokenRun run = own_tokens(args);
  await_previous();
  if (run.rows == 0) return;

  DenseShared& shared = *shared_memory<DenseShared>();
  const QueryTile tile(op, run, block_y());
  constexpr int kAtOnce = 4;
  VARVE_NO_UNROLL
  for (int first = 0; first < kDenseQueries; first += kAtOnce * kDenseWarps) {
    prepare_queries<kSize, kAtOnce>(shared.queries, op, tile, run.first_row, first);
  }
  block_barrier();
  FragmentA queries[kSlices];
  VARVE_UNROLL
  for (int k = 0; k < kSlices; ++k)
    queries[k] = load_a(&shared.queries[first_query()][first_dimension() + 16 * k], kStride);
  block_barrier();

  const int length = run.first_position + run.rows;
  const int share = split_length(args, length);
  const int begin = block_z() * share, end = minimum(begin + share, length);

  const KvLayout kv = known_layout<kSize>(op.kv, Fetch::kType);
  const bool fetches_keys = warp_index() / kAttendWarps == 0, fetches_values = warp_index() / kAttendWarps == 1;
  const auto page_at = [&](int position) { return run.pages[minimum(position, length - 1) / kPageTokens]; };
  Fetch fetch;
  const auto start_fetch = [&](StepTile<kSize>& to, const uint8_t* head, int position) {
    const int token = position % kPageTokens + fetched_item();
    fetch.start(to, {head + kv.entry(token), head + kv.scale(token, 0), end - position - fetched_item()},
                position < end);
  };
  if (fetches_keys) start_fetch(shared.step.keys, page_at(begin) + kv.keys(block_y()), begin);

  RowSoftmax<kSlices> softmax;
  const uint8_t* page = page_at(begin);
  VARVE_NO_UNROLL
  for (int position = begin; position < end; position += kStepPositions) {
    if (fetches_keys) fetch.finish(shared.step.keys);
    block_barrier();
    if (fetches_values) start_fetch(shared.step.values, page + kv.values(block_y()), position);
    page = page_at(position + kStepPositions);

    Scores scores = {};
    VARVE_UNROLL
    for (int k = 0; k < kSlices; ++k) {
      VARVE_UNROLL
      for (int part = 0; part < kParts; ++part) {
        multiply_add(scores[part], queries[k],
                     load_b(&shared.step.keys[16 * part][first_dimension() + 16 * k], kStride));
      }
      hold_back_loads();
    }
    post_scores(shared, scores);

    if (fetches_values) fetch.finish(shared.step.values);
    block_barrier();
    if (fetches_keys) start_fetch(shared.step.keys, page + kv.keys(block_y()), position + kStepPositions);

    add_partners_scores(shared, scores);
    if (const int seen_by_all = run.first_position + 1 - position; seen_by_all < kStepPositions) {
      hide_scores(scores, [&](int j) { return seen_by_all + tile.token(first_query() + accumulator_row(j)); });
    }
    softmax.add(scores, &shared.step.values[0][first_dimension()], kStride);
  }

  const Accumulator logarithms = softmax.finish();
  store_sums<kSize>(args, tile, first_query(), first_dimension(), softmax.sums());
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    const int query = first_query() + accumulator_row(j);
    if (args.splits > 1 && first_dimension() + accumulator_column(j) == 0 && tile.has(query)) {
      args.split_weights[tile.row_head(query) * args.splits + block_z()] = logarithms.v[j];
    }
  }
}

}  // namespace

VARVE_KERNEL(attend_dense, kAttendDense) { attend_dense<HalvesFetch<kSize, 0>>(args); }
VARVE_KERNEL(attend_dense_codes, kAttendDenseCodes) { attend_dense<CodesFetch<kSize, 0>>(args); }

}  // namespace varve::gpu
