#include "gpu/kernels/link_limit.h"
#include "gpu/kernels/quantise.h"
#include "gpu/kernels/rows.h"

namespace varve::gpu {
namespace {

/// Calls `visit` with the first of each four columns that are this thread's.
template <int kThreads = kRowThreads, class Visit>
VARVE_DEVICE void for_own_columns(int width, Visit visit) {
  for (int column = 4 * (thread_index() % kThreads); column < width; column += 4 * kThreads) visit(column);
}

/// Applies the pending output to a stream, and stores rms(stream) * weight.
template <class Element>
VARVE_DEVICE void normalise(const UpdatedStream& stream, int width, float epsilon, const float* weight, Element* out) {
  float squares = 0;
  for_own_columns(width, [&](int column) {
    const auto values = stream.apply<Float4>(column);
    squares += dot(values, values);
  });
  const float factor = rms_factor<kRowWarps>(squares, width, epsilon);
  for_own_columns(width, [&](int column) {
    store4(out + column, load4(stream.stored() + column) * factor * load4(weight + column));
  });
}

/// A warp stores `values(column)` as one of the rows of `out`.
template <class Values>
VARVE_DEVICE void store_scaled(const HalfRows& out, size_t row, int width, Values values) {
  // Far from overflow, and small values keep their precision down to a ten-millionth of the largest.
  constexpr float kLargest = 1024;
  float largest = 1e-30f;
  for_own_columns<kWarpLanes>(width,
                              [&](int column) { largest = maximum(largest, largest_magnitude(values(column))); });
  // A power of two, so that scaling rounds nothing.
  const float scale = bits_to_float(float_to_bits(warp_max(largest) / kLargest) & 0x7f800000u), inverse = 1 / scale;
  if (lane_index() == 0) out.scales[row] = scale;
  for_own_columns<kWarpLanes>(width,
                              [&](int column) { store4(out.halves + row * width + column, values(column) * inverse); });
}

VARVE_DEVICE int row_of_warp() { return block_x() * kRowWarps + warp_index(); }

}  // namespace

VARVE_KERNEL(fetch_words, kFetchWords) {
  release_next();
  await_previous();
  const int index = block_x() * kRowThreads + thread_index();
  const uint64_t began = clock_ns();
  if (index < args.words) args.to[index] = args.from[index];
  if (index == 0) hold_link(args.link_limit, args.words * sizeof(uint32_t), began);
}

VARVE_KERNEL(copy_rows, kCopyRows) {
  release_next();
  await_previous();
  const size_t width = args.width, row = block_x();
  const float* from = args.input + (args.indices ? args.indices[row] : row) * width;
  for_own_columns(args.width, [&](int column) {
    const Float4 values = load4(from + column);
    for (int copy = 0; copy < args.copies; ++copy)
      store4(args.out + (row * args.copies + copy) * width + column, values);
  });
}

VARVE_KERNEL(swiglu, kSwiGlu) {
  release_next();
  await_previous();
  const int column = block_x() * kRowSweep + 4 * thread_index();
  const size_t at = static_cast<size_t>(block_y()) * args.op.width + column;
  const Float4 values = column < args.op.width ? silu(load4(args.op.gate + at)) * load4(args.op.up + at) : Float4{};
  if (column < args.op.width) store4(args.op.out + at, values);
  if (args.int8_out.pairs != nullptr) store_int8(args.int8_out, block_y(), column, values);
}

VARVE_KERNEL(residual_write, kResidualWrite) {
  release_next();
  await_previous();
  const UpdatedStream stream(args.residual, args.output, block_x(), block_y());
  for_own_columns(args.residual.width, [&](int column) { stream.apply<Float4>(column); });
}

VARVE_KERNEL(norm_read, kNormRead) {
  release_next();
  await_previous();
  const int width = args.residual.width;
  normalise(UpdatedStream(args.residual, args.pending, block_x(), 0), width, args.epsilon, args.weight,
            args.out + static_cast<size_t>(block_x()) * width);
}

// Every load is issued before any is needed.
VARVE_KERNEL(short_norm, kShortNorm) {
  release_next();
  const NormRead& op = args.op;
  const int row = block_x(), width = op.residual.width;
  const auto column = [](int sweep) { return sweep * kRowSweep + 4 * thread_index(); };
  Float4 weights[kShortNormSweeps], values[kShortNormSweeps];
  VARVE_UNROLL
  for (int i = 0; i < kShortNormSweeps; ++i) {
    weights[i] = load_constant(reinterpret_cast<const Float4*>(op.weight + minimum(column(i), width - 4)));
  }
  await_previous();
  const UpdatedStream stream(op.residual, op.pending, row, 0);
  VARVE_UNROLL
  for (int i = 0; i < kShortNormSweeps; ++i) values[i] = stream.get<Float4>(minimum(column(i), width - 4));
  float squares = 0;
  VARVE_UNROLL
  for (int i = 0; i < kShortNormSweeps; ++i) squares += column(i) < width ? dot(values[i], values[i]) : 0.0f;

  const float factor = rms_factor<kRowWarps>(squares, width, op.epsilon);
  VARVE_UNROLL
  for (int i = 0; i < kShortNormSweeps; ++i) {
    if (i * kRowSweep >= width) break;
    const Float4 normalised = values[i] * factor * weights[i];
    store_int8(args.int8_out, row, column(i), normalised);
    if (column(i) >= width) continue;
    store4(op.out + row * width + column(i), normalised);
    if (op.pending.values != nullptr) store4(op.residual.values + row * width + column(i), values[i]);
  }
}

VARVE_KERNEL(to_int8, kToInt8) {
  release_next();
  await_previous();
  const int row = block_y(), width = args.out.width, column = 4 * (block_x() * kRowThreads + thread_index());
  store_int8(args.out, row, column, column < width ? load4(args.input + row * width + column) : Float4{});
}

VARVE_KERNEL(to_halves, kToHalves) {
  release_next();
  await_previous();
  const int row = row_of_warp();
  if (row >= args.rows) return;
  const float* input = args.input + static_cast<size_t>(row) * args.width;
  store_scaled(args.out, row, args.width, [&](int column) { return load4(input + column); });
}

VARVE_KERNEL(gate_hidden, kGateHidden) {
  release_next();
  await_previous();
  const int row = row_of_warp();
  if (row >= args.rows) return;
  const size_t start = static_cast<size_t>(row) * args.width;
  const float gate_scale = args.gate.scales[row], up_scale = args.up.scales[row];
  store_scaled(args.out, row, args.width, [&](int column) {
    return silu(load4(args.gate.halves + start + column) * gate_scale) *
           (load4(args.up.halves + start + column) * up_scale);
  });
}

VARVE_KERNEL(normalise_streams, kNormaliseStreams) {
  release_next();
  await_previous();
  const HyperRead& op = args.op;
  const int width = op.residual.width, row = block_x() / op.residual.streams, stream = block_x() % op.residual.streams;
  normalise(UpdatedStream(op.residual, op.pending, row, stream), width, op.epsilon, op.weights.norm + stream * width,
            args.normalised + static_cast<size_t>(block_x()) * width);
}

VARVE_KERNEL(activate_rank, kActivateRank) {
  release_next();
  await_previous();
  const HyperRead& op = args.op;
  const int row = row_of_warp(), rows = op.residual.rows, streams = op.residual.streams, rank = op.weights.down.rows;
  if (row >= rows) return;
  const float share = 1 / static_cast<float>(streams);
  store_scaled(args.activated, row, rank, [&](int column) {
    Float4 sum{};
    for (int slice = 0; slice < args.slices; ++slice) {
      sum = sum + load4(args.low_rank + static_cast<size_t>(slice * rows + row) * rank + column);
    }
    return silu(sum * share);
  });
  if (lane_index() >= op.weights.inject.rows) return;
  float sum = 0;
  for (int slice = 0; slice < args.slices; ++slice) sum += args.injected[(slice * rows + row) * streams + lane_index()];
  op.stream_weights[row * streams + lane_index()] = 2 * sigmoid(sum * share);
}

VARVE_KERNEL(mix_streams, kMixStreams) {
  release_next();
  await_previous();
  const int streams = args.op.residual.streams;
  const size_t row = block_x(), width = args.op.residual.width;
  const float share = 1 / static_cast<float>(streams), gate_scale = args.gates.scales[row];
  for_own_columns<kMixStreams.threads>(args.op.residual.width, [&](int column) {
    Float4 sum{};
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) {
      const size_t at = (row * streams + minimum(i, streams - 1)) * width + column;  // no branch: loads start together
      sum = sum + sigmoid(load4(args.gates.halves + at) * gate_scale) * load4(args.normalised + at) *
                      (i < streams ? share : 0);
    }
    store4(args.op.out + row * width + column, sum);
  });
}

}  // namespace varve::gpu
