// Attention with a running softmax. Each warp of a block owns a quarter of the dimensions, of the queries and of
// the output, which keeps both in registers; the warps meet in shared memory to add up their scores. Keys arrive while
// values are in use, and values while keys are.

#include "gpu/kernels/attention.h"
#include "gpu/kernels/attention_tile.h"
#include "gpu/kernels/quantise.h"
#include "gpu/kernels/row_softmax.h"

namespace varve::gpu {
namespace {

template <int kSize>
constexpr int kWarpSlices = kSize / kAttendWarps / 16;
constexpr int kStepSlices = kStepPositions / 16;

template <int kSize>
VARVE_DEVICE int first_dimension(int slice) {
  return 16 * (warp_index() * kWarpSlices<kSize> + slice);
}

template <int kSize>
VARVE_DEVICE void score_keys(AttendShared<kSize>& shared, const FragmentA (&queries)[kWarpSlices<kSize>]) {
  Accumulator scores[kStepSlices] = {};
  VARVE_UNROLL
  for (int k = 0; k < kWarpSlices<kSize>; ++k) {
    VARVE_UNROLL
    for (int n = 0; n < kStepSlices; ++n) {
      multiply_add(scores[n], queries[k],
                   load_b(&shared.keys[16 * n][first_dimension<kSize>(k)], AttendShared<kSize>::kHeadStride));
    }
  }
  VARVE_UNROLL
  for (int n = 0; n < kStepSlices; ++n) {
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      shared.scores[warp_index()][accumulator_row(j)][16 * n + accumulator_column(j)] = scores[n].v[j];
    }
  }
}

/// The softmax of one query so far. Eight neighbouring lanes keep it, each taking four positions of a step.
class RunningSoftmax {
 public:
  static constexpr int kLanes = kStepPositions / 4;
  static_assert(kAttendThreads == kTileQueries * kLanes);

  VARVE_DEVICE static int query() { return thread_index() / kLanes; }
  VARVE_DEVICE static bool leads() { return thread_index() % kLanes == 0; }

  /// Turns the step's scores, of which the query may see the first `visible`, into weights and a factor.
  template <int kSize>
  VARVE_DEVICE void step(AttendShared<kSize>& shared, int visible) {
    const int column = thread_index() % kLanes * 4;
    FourFloats scores = {};
    VARVE_UNROLL
    for (int warp = 0; warp < kAttendWarps; ++warp) {
      const FourFloats part = load_floats(&shared.scores[warp][query()][column]);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) scores.v[i] += part.v[i];
    }

    float highest = highest_;
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) highest = maximum(highest, column + i < visible ? scores.v[i] : kNoScore);
    highest = lanes_max<kLanes>(highest);
    const float factor = exponential(highest_ - highest);
    highest_ = highest;
    sum_ *= factor;

    FourFloats weights;
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      weights.v[i] = column + i < visible ? exponential(scores.v[i] - highest) : 0.0f;
      sum_ += weights.v[i];
    }
    store_as_halves(&shared.weights[query()][column], weights);
    if (leads()) shared.factors[query()] = factor;
  }

  /// Leaves the factor that normalises the sums, and returns the logarithm of the denominator.
  template <int kSize>
  VARVE_DEVICE float finish(AttendShared<kSize>& shared) const {
    const float sum = maximum(lanes_sum<kLanes>(sum_), 1.0f);  // it is less only if nothing was visible
    if (leads()) shared.factors[query()] = reciprocal(sum);
    return highest_ + logarithm(sum);
  }

 private:
  float highest_ = kNoScore;
  float sum_ = 0.0f;  // of this lane's weights
};

template <int kSize>
VARVE_DEVICE void apply_factors(const AttendShared<kSize>& shared, Accumulator (&sums)[kWarpSlices<kSize>]) {
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    const float factor = shared.factors[accumulator_row(j)];
    VARVE_UNROLL
    for (int n = 0; n < kWarpSlices<kSize>; ++n) sums[n].v[j] *= factor;
  }
}

template <int kSize>
VARVE_DEVICE void add_values(const AttendShared<kSize>& shared, Accumulator (&sums)[kWarpSlices<kSize>]) {
  VARVE_UNROLL
  for (int k = 0; k < kStepSlices; ++k) {
    const FragmentA weights = load_a(&shared.weights[0][16 * k], AttendShared<kSize>::kStepStride);
    VARVE_UNROLL
    for (int n = 0; n < kWarpSlices<kSize>; ++n) {
      multiply_add(
          sums[n], weights,
          load_b_transposed(&shared.values[16 * k][first_dimension<kSize>(n)], AttendShared<kSize>::kHeadStride));
    }
  }
}

template <int kSize, template <int, int> class Fetch>
VARVE_DEVICE void attend_tile(const AttendArgs& args) {
  release_next();
  const Attend& op = args.op;
  const TokenRun run = own_tokens(args);
  await_previous();
  if (run.rows == 0) return;

  AttendShared<kSize>& shared = *shared_memory<AttendShared<kSize>>();
  const QueryTile tile(op, run, block_y());
  const PositionList list(op, run);
  const KvLayout kv = known_layout<kSize>(op.kv, Fetch<kSize, 1>::kType);
  const int share = split_length(args, list.length());
  const int begin = block_z() * share, end = minimum(begin + share, list.length());

  const size_t keys_to_values = kv.values(0) - kv.keys(0);
  Fetch<kSize, 1> keys;
  Fetch<kSize, 1> values;
  BlockPlace block = list.keys_at(kv, block_y(), begin + fetched_item(), end);
  keys.start(shared.keys, block, begin < end);
  values.start(shared.values, block + keys_to_values, begin < end);

  prepare_queries<kSize, kTileQueries / kAttendWarps>(shared.queries, op, tile, run.first_row, 0);
  block_barrier();
  FragmentA queries[kWarpSlices<kSize>];
  VARVE_UNROLL
  for (int k = 0; k < kWarpSlices<kSize>; ++k) {
    queries[k] = load_a(&shared.queries[0][first_dimension<kSize>(k)], AttendShared<kSize>::kHeadStride);
  }

  RunningSoftmax softmax;
  Accumulator sums[kWarpSlices<kSize>] = {};
  const int visible = list.length_for(tile.token(RunningSoftmax::query()));
  for (int item = begin; item < end; item += kStepPositions) {
    const int next = item + kStepPositions;
    block = list.keys_at(kv, block_y(), next + fetched_item(), end);

    keys.finish(shared.keys);
    block_barrier();
    score_keys(shared, queries);
    block_barrier();
    keys.start(shared.keys, block, next < end);

    softmax.step(shared, visible - item);

    values.finish(shared.values);
    block_barrier();
    apply_factors(shared, sums);
    add_values(shared, sums);
    block_barrier();
    values.start(shared.values, block + keys_to_values, next < end);
  }

  const float weight = softmax.finish(shared);
  block_barrier();
  apply_factors(shared, sums);
  store_sums<kSize>(args, tile, 0, first_dimension<kSize>(0), sums);
  if (args.splits > 1 && RunningSoftmax::leads() && tile.has(RunningSoftmax::query())) {
    args.split_weights[tile.row_head(RunningSoftmax::query()) * args.splits + block_z()] = weight;
  }
}

// A softmax over the splits. Every load is issued before any is needed.
template <int kSize>
VARVE_DEVICE void merge_splits(const AttendArgs& args) {
  release_next();
  await_previous();
  const int row_head = block_x();
  const float* logarithms = args.split_weights + row_head * args.splits;
  const float* outputs = args.split_outputs + row_head * args.splits * kSize + thread_index();

  const float low = lane_index() < args.splits ? logarithms[lane_index()] : kNoScore;
  const float high = lane_index() + kWarpLanes < args.splits ? logarithms[lane_index() + kWarpLanes] : kNoScore;
  const float gate = args.op.gated ? gate_of<kSize>(args.op, row_head)[thread_index()] : 0.0f;
  float parts[kMaxAttendSplits];
  VARVE_UNROLL
  for (int i = 0; i < kMaxAttendSplits; ++i) parts[i] = i < args.splits ? outputs[i * kSize] : 0.0f;

  float* weights = shared_memory<float>();
  if (warp_index() == 0) {
    const float highest = warp_max(maximum(low, high));
    const float factor = reciprocal(warp_sum(exponential(low - highest) + exponential(high - highest)));
    weights[lane_index()] = exponential(low - highest) * factor;
    weights[lane_index() + kWarpLanes] = exponential(high - highest) * factor;
  }
  block_barrier();

  float sum = 0.0f;
  VARVE_UNROLL
  for (int i = 0; i < kMaxAttendSplits; ++i) sum += weights[i] * parts[i];
  if (args.op.gated) sum *= sigmoid(gate);
  args.op.out[row_head * kSize + thread_index()] = sum;
  store_int8(args.int8_out, row_head / args.op.heads, row_head % args.op.heads * kSize + thread_index(), sum);
}

}  // namespace

VARVE_KERNEL(attend_tile_64, kAttend64.tile) { attend_tile<64, HalvesFetch>(args); }
VARVE_KERNEL(attend_tile_128, kAttend128.tile) { attend_tile<128, HalvesFetch>(args); }
VARVE_KERNEL(attend_tile_256, kAttend256.tile) { attend_tile<256, HalvesFetch>(args); }

VARVE_KERNEL(attend_codes_64, kAttend64.int8_tile) { attend_tile<64, CodesFetch>(args); }
VARVE_KERNEL(attend_codes_128, kAttend128.int8_tile) { attend_tile<128, CodesFetch>(args); }
VARVE_KERNEL(attend_codes_256, kAttend256.int8_tile) { attend_tile<256, CodesFetch>(args); }

VARVE_KERNEL(merge_splits_64, kAttend64.merge) { merge_splits<64>(args); }
VARVE_KERNEL(merge_splits_128, kAttend128.merge) { merge_splits<128>(args); }
VARVE_KERNEL(merge_splits_256, kAttend256.merge) { merge_splits<256>(args); }

}  // namespace varve::gpu
