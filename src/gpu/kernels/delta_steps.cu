#include "gpu/kernels/delta_parts.h"
#include "gpu/kernels/quantise.h"

namespace varve::gpu {
namespace {

constexpr int kWarps = kDeltaSteps.threads / kWarpLanes;
constexpr int kWarpRows = kDeltaStepRows / kWarps;

/// A thread's share of S: sixteen keys, in runs of four, by four columns. Eight adjacent lanes hold whole columns.
class StateSlice {
 public:
  VARVE_DEVICE explicit StateSlice(const float* matrix) {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      rows_[i] = load_once(reinterpret_cast<const Float4*>(matrix + key(i) * kDeltaHeadSize + column()));
    }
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

/// One part of a row, by a warp. `raw` starts with the oldest row that the convolution reads.
VARVE_DEVICE void convolve(const DeltaTaps& taps, int part, const DeltaRow* raw, DeltaRow& mixed) {
  const int column = 4 * lane_index();
  Float4 window[kConvolutionTaps];
  VARVE_UNROLL
  for (int tap = 0; tap < kConvolutionTaps; ++tap) window[tap] = load4(raw[tap].parts[part] + column);
  const Float4 values = silu(DepthwiseConvolution::in_shared_memory(taps.parts[part], column)(window));
  store4(mixed.parts[part] + column, part == kValuePart ? values : unit_length(values));
}

/// Starts copying a head's parts of rows `first` to `end`.
VARVE_DEVICE void fetch_rows(const DeltaNet& op, const DeltaSegment& segment, int first, int end, DeltaRow* raw) {
  for (int token = first + warp_index(); token < end; token += kWarps) {
    VARVE_UNROLL
    for (int part = 0; part < 3; ++part) {
      copy_async_16(raw[token].parts[part] + 4 * lane_index(),
                    segment.input(token) + delta_channel(op, part, block_x()));
    }
  }
}

}  // namespace

VARVE_KERNEL(delta_steps, kDeltaSteps) {
  release_next();
  const DeltaNet& op = args.op;
  const int head = block_x();
  const int column = 4 * lane_index();
  const DeltaDecay decay(op, head);
  const DeltaOutput output(op);
  const DeltaSegment segment(op, block_y());
  const auto leave_replay = [&] { head == 0 ? await_previous() : leave_without_waiting(); };
  if (segment.settled()) return leave_replay();
  const int rows = segment.rows();
  DeltaTaps& taps = *shared_memory<DeltaTaps>();
  auto* mixed = reinterpret_cast<DeltaRow*>(&taps + 1);
  DeltaRow* raw = mixed + rows + kDeltaHistoryRows;

  // The state was left by an earlier pass, so it need not wait.
  for (int i = thread_index(); i < 3 * kDeltaHeadSize; i += kDeltaSteps.threads) {
    const int part = i / kDeltaHeadSize, channel = i % kDeltaHeadSize;
    copy_async_16(taps.parts[part] + channel * kConvolutionTaps,
                  op.convolution + (delta_channel(op, part, head) - column + channel) * kConvolutionTaps);
  }
  fetch_rows(op, segment, -kDeltaHistoryRows, 0, raw);
  StateSlice state(segment.matrix_before(head));
  // In a replay no layer depends on another, so all their launches run side by side.
  const bool replays = op.out == nullptr;
  if (!replays) await_previous();

  fetch_rows(op, segment, 0, rows, raw);
  commit_copies();
  const bool has_token = thread_index() < rows;
  const float alpha = has_token ? op.alpha[segment.index(thread_index(), head)] : 0.0f;
  const float beta = has_token ? op.beta[segment.index(thread_index(), head)] : 0.0f;
  Float4 gates[kWarpRows] = {};
  VARVE_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int token = i * kWarps + warp_index();
    if (token < rows) gates[i] = output.load_gate(segment.index(token, head));
  }
  if (has_token) {
    mixed[thread_index()].decay = decay(alpha);
    mixed[thread_index()].beta = sigmoid(beta);
  }
  wait_copies<0>();
  block_barrier();
  for (int job = kWarps - 1 - warp_index(); job < 3 * rows; job += kWarps) {
    convolve(taps, job % 3, raw + job / 3 - kDeltaHistoryRows, mixed[job / 3]);
  }
  segment.save_history(head, [&](int token, int part) { return load4(raw[token].parts[part] + column); });
  block_barrier();

  // The raw rows are spent, and take the products.
  for (int token = 0; token < rows; ++token) state.step(mixed[token], raw[token].parts[kValuePart]);
  if (replays) {
    state.store(segment.matrix_after(head));
    return leave_replay();
  }
  block_barrier();
  VARVE_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int token = i * kWarps + warp_index();
    if (token >= rows) break;
    const Float4 values = output(load4(raw[token].parts[kValuePart] + column), gates[i]);
    output.store(segment.index(token, head), values);
    store_int8(args.int8_out, segment.first_row() + token, head * kDeltaHeadSize + column, values);
  }
  state.store(segment.matrix_after(head));
}

}  // namespace varve::gpu
