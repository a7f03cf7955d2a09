#include "gpu/kernels/delta_parts.h"

namespace varve::gpu {
namespace {

constexpr int kWarps = kDeltaSteps.threads / kWarpLanes;
constexpr int kWarpRows = kDeltaStepRows / kWarps;

/// A thread's share of S: sixteen keys, in runs of four, by four columns. Eight adjacent lanes hold whole columns.
class StateSlice {
 public:
  VARVE_DEVICE explicit StateSlice(const float* matrix) {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) rows_[i] = load4(matrix + key(i) * kDeltaHeadSize + column());
  }

  VARVE_DEVICE void store(float* matrix) const {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) store4(matrix + key(i) * kDeltaHeadSize + column(), rows_[i]);
  }

  /// Takes in a token, and leaves q S in `product`.
  VARVE_DEVICE void step(const DeltaRow& row, float* product) {
    float keys[kKeys];
    float queries[kKeys];
    gather(row.parts[kKeyPart], keys);
    gather(row.parts[kQueryPart], queries);
    const float decay = row.decay;
    const Float4 delta = (load4(row.parts[kValuePart] + column()) + times(keys) * -decay) * row.beta;
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) rows_[i] = rows_[i] * decay + delta * keys[i];
    const Float4 sum = times(queries);
    if (thread_index() % kLanes == 0) store4(product + column(), sum);
  }

 private:
  static constexpr int kLanes = 8;
  static constexpr int kKeys = kDeltaHeadSize / kLanes;

  VARVE_DEVICE static int key(int i) { return (i / 4 * kLanes + thread_index() % kLanes) * 4 + i % 4; }
  VARVE_DEVICE static int column() { return thread_index() / kLanes * 4; }

  VARVE_DEVICE static void gather(const float* head, float* own) {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; i += 4) {
      const Float4 run = load4(head + key(i));
      own[i] = run.x;
      own[i + 1] = run.y;
      own[i + 2] = run.z;
      own[i + 3] = run.w;
    }
  }

  VARVE_DEVICE Float4 times(const float* left) const {
    Float4 sum{};
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) sum = sum + rows_[i] * left[i];
    return {lanes_sum<kLanes>(sum.x), lanes_sum<kLanes>(sum.y), lanes_sum<kLanes>(sum.z), lanes_sum<kLanes>(sum.w)};
  }

  Float4 rows_[kKeys];
};

/// `raw` starts with the oldest row that the convolution reads.
VARVE_DEVICE void convolve_row(const Convolution* convolutions, const DeltaRow* raw, DeltaRow& mixed) {
  const int column = 4 * lane_index();
  Float4 parts[3];
  VARVE_UNROLL
  for (int part = 0; part < 3; ++part) {
    Float4 window[kConvolutionTaps];
    VARVE_UNROLL
    for (int tap = 0; tap < kConvolutionTaps; ++tap) window[tap] = load4(raw[tap].parts[part] + column);
    parts[part] = silu(convolutions[part](window));
    if (part != kValuePart) parts[part] = unit_length(parts[part]);
  }
  VARVE_UNROLL
  for (int part = 0; part < 3; ++part) store4(mixed.parts[part] + column, parts[part]);
}

}  // namespace

VARVE_KERNEL(delta_steps, kDeltaSteps) {
  release_next();
  const int head = block_x();
  const int column = 4 * lane_index();
  const Convolution convolutions[3] = {{args.convolution, delta_channel(args, kQueryPart, head)},
                                       {args.convolution, delta_channel(args, kKeyPart, head)},
                                       {args.convolution, delta_channel(args, kValuePart, head)}};
  const DeltaDecay decay(args, head);
  const DeltaOutput output(args);
  await_previous();

  // Every load is issued before any is used, and S, which is needed last, comes last.
  const DeltaSegment segment(args, block_y());
  const int rows = segment.rows();
  DeltaRow* mixed = shared_memory<DeltaRow>();
  DeltaRow* raw = mixed + rows + kDeltaHistoryRows;
  for (int token = warp_index() - kDeltaHistoryRows; token < rows; token += kWarps) {
    VARVE_UNROLL
    for (int part = 0; part < 3; ++part) {
      copy_async_16(raw[token].parts[part] + column, segment.input(token) + delta_channel(args, part, head));
    }
  }
  commit_copies();
  const bool has_token = thread_index() < rows;
  const float alpha = has_token ? args.alpha[segment.index(thread_index(), head)] : 0.0f;
  const float beta = has_token ? args.beta[segment.index(thread_index(), head)] : 0.0f;
  Float4 gates[kWarpRows] = {};
  VARVE_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int token = i * kWarps + warp_index();
    if (token < rows) gates[i] = output.load_gate(segment.index(token, head));
  }
  StateSlice state(segment.matrix_before(head));

  if (has_token) {
    mixed[thread_index()].decay = decay(alpha);
    mixed[thread_index()].beta = sigmoid(beta);
  }
  wait_copies<0>();
  block_barrier();
  for (int token = warp_index(); token < rows; token += kWarps) {
    convolve_row(convolutions, raw + token - kDeltaHistoryRows, mixed[token]);
  }
  segment.save_history(head, [&](int token, int part) { return load4(raw[token].parts[part] + column); });
  block_barrier();

  // The raw rows are spent, and take the products.
  for (int token = 0; token < rows; ++token) state.step(mixed[token], raw[token].parts[kValuePart]);
  state.store(segment.matrix_after(head));
  block_barrier();
  VARVE_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int token = i * kWarps + warp_index();
    if (token >= rows) break;
    output.store(segment.index(token, head), output(load4(raw[token].parts[kValuePart] + column), gates[i]));
  }
}

}  // namespace varve::gpu
