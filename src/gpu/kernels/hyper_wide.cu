#include "gpu/kernels/hyper_wide.h"
#include "gpu/kernels/row_parts.h"

namespace varve::gpu {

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
