#include "gpu/kernels/link_limit.h"
#include "gpu/kernels/quantise.h"
#include "gpu/kernels/row_parts.h"

namespace varve::gpu {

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

VARVE_KERNEL(long_to_halves, kLongToHalves) {
  release_next();
  await_previous();
  const float* input = args.input + static_cast<size_t>(block_x()) * args.width;
  store_scaled<kRowThreads>(args.out, block_x(), args.width, [&](int column) { return load4(input + column); });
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

}  // namespace varve::gpu
