#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

/// The groups of one stream that a block takes.
struct Slice {
  int stream;
  int first_group;
  int end_group;

  VARVE_DEVICE Slice(int index, int width) : stream(index / HyperArgs::kSlicesPerStream) {
    const int groups = width / kGroupWeights, place = index % HyperArgs::kSlicesPerStream;
    first_group = groups * place / HyperArgs::kSlicesPerStream;
    end_group = groups * (place + 1) / HyperArgs::kSlicesPerStream;
  }
};

/// The warps are shared out among the rows.
template <int kRows>
VARVE_DEVICE void sum_squares(const HyperArgs& args, const Slice& slice, int first_row, int rows) {
  constexpr int kRowWarps = kMatvecWarps / kRows, kRowThreads = kRowWarps * kWarpLanes;
  float* of_warp = shared_memory<float>();
  const int row = first_row + minimum(thread_index() / kRowThreads, rows - 1), turn = thread_index() % kRowThreads;
  await_previous();
  const UpdatedStream stream(args.op.residual, args.op.pending, row, slice.stream);
  float squares = 0;
  for (int column = slice.first_group * kGroupWeights + 4 * turn; column < slice.end_group * kGroupWeights;
       column += 4 * kRowThreads) {
    const auto values = stream.get<Float4>(column);
    squares += dot(values, values);
  }
  squares = warp_sum(squares);
  if (lane_index() == 0) of_warp[warp_index()] = squares;
  block_barrier();
  if (warp_index() != 0) return;
  squares = lanes_sum<kRowWarps>(of_warp[lane_index() % kMatvecWarps]);
  if (lane_index() % kRowWarps == 0 && lane_index() / kRowWarps < rows) {
    args.partial(first_row + lane_index() / kRowWarps, block_y())[args.squares_at()] = squares;
  }
}

template <int kRows>
VARVE_DEVICE void hyper_down(const HyperArgs& args) {
  release_next();
  const HyperRead& op = args.op;
  const Slice slice(block_y(), op.residual.width);
  const int first_row = block_z() * kRows, rows = minimum(kRows, op.residual.rows - first_row);
  if (block_x() == grid_x() - 1) return sum_squares<kRows>(args, slice, first_row, rows);

  const bool injects = block_x() >= op.weights.down.tiles();
  const Weights weights =
      injects ? Weights{op.weights.inject, args.inject_codebook} : Weights{op.weights.down, args.down_codebook};
  const int stream_start = slice.stream * op.residual.width, stream_group = stream_start / kGroupWeights;
  const TileShare share{injects ? 0 : block_x(), 0, 1, stream_group + slice.first_group,
                        stream_group + slice.end_group};

  const TileProduct<kRows> product(weights, share, rows, [&](int row, int column) {
    const UpdatedStream stream(op.residual, op.pending, first_row + row, slice.stream);
    return stream.get<Float4>(column - stream_start) * load4(op.weights.norm + column);
  });
  product.store(weights.matrix, share,
                [&](int row) { return args.partial(first_row + row, block_y()) + (injects ? args.inject_at() : 0); });
}

}  // namespace

VARVE_KERNEL(hyper_down_one, kHyperDown.one) { hyper_down<1>(args); }
VARVE_KERNEL(hyper_down_few, kHyperDown.few) { hyper_down<kMatvecRows>(args); }

}  // namespace varve::gpu
