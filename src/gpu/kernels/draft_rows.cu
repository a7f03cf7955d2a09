// The kernels of a block drafter that go through its rows once.

#include "gpu/kernels/block_draft.h"
#include "gpu/kernels/quantise.h"

namespace varve::gpu {
namespace {

VARVE_DEVICE int own_column() { return 4 * (block_x() * kDraftThreads + thread_index()); }

VARVE_DEVICE Float4 convolved(const Convolution& conv, const BlockRows& rows, int row, int column) {
  const float* shifts = conv.shifts + row * conv.shift_stride + column / conv.group;
  const auto tap = [&](int k, int of_row) {
    const float shift = shifts[k * (conv.width / conv.group)];
    const Float4 weights = load4(conv.base + k * conv.width + column) + Float4{shift, shift, shift, shift};
    return weights * load4(conv.z + of_row * conv.width + column);
  };
  const bool follows = row % rows.length > 0;
  const Float4 own = tap(0, row), before = tap(1, follows ? row - 1 : row);  // no branch: loads start together
  return follows ? own + before : own;
}

}  // namespace

VARVE_KERNEL(tap_residual, kTapResidual) {
  release_next();
  const int row = load_constant(args.indices + block_y()), column = own_column(), streams = args.residual.streams;
  await_previous();
  if (column >= args.residual.width) return;
  Float4 sum{};
  VARVE_UNROLL
  for (int stream = 0; stream < kMaxStreams; ++stream) {
    if (stream < streams) sum = sum + UpdatedStream(args.residual, args.pending, row, stream).get<Float4>(column);
  }
  store4(args.out + static_cast<size_t>(block_y()) * args.out_stride + column, sum * (1 / static_cast<float>(streams)));
}

VARVE_KERNEL(convolve, kConvolve) {
  release_next();
  await_previous();
  const Convolve& op = args.op;
  const int row = block_y(), column = own_column(), width = op.convolution.width;
  const Float4 values = column < width ? convolved(op.convolution, op.rows, row, column) : Float4{};
  if (column < width) store4(op.out + row * width + column, values);
  store_int8(args.int8_out, row, column, values);
}

VARVE_KERNEL(convolved_read, kConvolvedRead) {
  constexpr int kStep = 4 * kConvolvedRead.threads, kWarps = kConvolvedRead.threads / kWarpLanes;
  release_next();
  await_previous();
  const ConvolvedRead& op = args.op;
  const int row = block_x(), width = op.pending.width;
  float* residual = op.residual + row * width;
  float squares = 0;
  for (int column = 4 * thread_index(); column < width; column += kStep) {
    Float4 values = load4(residual + column);
    if (op.pending.z != nullptr) values = values + convolved(op.pending, op.rows, row, column);
    store4(residual + column, values);
    squares += dot(values, values);
  }
  const float factor = rms_factor<kWarps>(squares, width, op.epsilon);
  for (int column = 4 * thread_index(); column - 4 * lane_index() < width; column += kStep) {
    const Float4 values = column < width ? load4(residual + column) * factor * load4(op.weight + column) : Float4{};
    if (column < width) store4(op.out + row * width + column, values);
    store_int8(args.int8_out, row, column, values);
  }
}

}  // namespace varve::gpu
