#include "gpu/kernels/hyper_parts.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

using Slice = HyperDownArgs::Slice;

constexpr int kWarps = HyperDownArgs::kWarps, kThreads = kWarps * kWarpLanes;

/// One stream of a block's rows. Rows past the last repeat it.
class StreamRows {
 public:
  VARVE_DEVICE StreamRows(const HyperRead& op, int stream, int first_row, int rows) : op_(op), stream_(stream) {
    VARVE_UNROLL
    for (int row = 0; row < kQuadRows; ++row) rows_[row] = first_row + minimum(row, rows - 1);
  }

  VARVE_DEVICE void load(int column, Float4 (&values)[kQuadRows]) const {
    VARVE_UNROLL
    for (int row = 0; row < kQuadRows; ++row) values[row] = PendingStream(op_, rows_[row], stream_).load(column);
  }

 private:
  const HyperRead& op_;
  int stream_;
  int rows_[kQuadRows];
};

VARVE_DEVICE void sum_squares(const HyperArgs& args, const Slice& slice, const StreamRows& stream, int first_row,
                              int rows) {
  await_then_release();
  LaneSums squares = {};
  VARVE_NO_UNROLL
  for (int column = slice.first + 4 * thread_index(); column < slice.end; column += 4 * kThreads) {
    Float4 values[kQuadRows];
    stream.load(column, values);
    VARVE_UNROLL
    for (int row = 0; row < kQuadRows; ++row) squares[row][0] += dot(values[row], values[row]);
  }
  float* of_warps = shared_memory<float>();  // [row, warp]
  const float of_row = lanes_sum<8>(sum_quarters(squares, 8).x);
  if (lane_index() % 8 == 0) of_warps[lane_index() / 8 * kWarps + warp_index()] = of_row;
  block_barrier();
  const int row = warp_index();
  if (row >= rows) return;
  const float sum = warp_sum(lane_index() < kWarps ? of_warps[row * kWarps + lane_index()] : 0);
  if (lane_index() == 0) args.partial(first_row + row, block_y())[args.squares_at()] = sum;
}

template <class Formats>
VARVE_DEVICE void hyper_down(const HyperDownArgs& args) {
  const HyperRead& op = args.op;
  const Slice& slice = args.columns[block_y()];
  const int stream_index = block_y() / HyperArgs::kSlicesPerStream, stream_start = stream_index * op.residual.width;
  const int first_row = block_z() * kQuadRows, rows = minimum(kQuadRows, op.residual.rows - first_row);
  const StreamRows stream(op, stream_index, first_row, rows);
  if (block_x() == grid_x() - 1) return sum_squares(args, slice, stream, first_row, rows);

  const int injects = block_x() >= args.down_blocks ? 1 : 0, warp = uniform_warp();
  const Tiling& tiling = args.tilings[injects];
  const Matrix& matrix = tiling.weights.matrix;
  const int first_tile = injects ? 0 : block_x() * args.tiles;
  if (Formats::kMayBeQuantised) fetch_codebook(tiling);
  TileProduct<Formats> product(tiling,
                               {matrix.data + slice.window / kGroupWeights * args.group_bytes[injects], first_tile,
                                minimum(args.tiles, matrix.tiles() - first_tile), warp, tiling.warps},
                               warp);
  product.prefetch();

  // A thread takes four columns of every row. Where the window is wider than the slice, the input is zero.
  VARVE_NO_UNROLL
  for (int place = 4 * thread_index(); place - 4 * lane_index() < matrix.columns; place += 4 * kThreads) {
    const int wanted = slice.window + place - stream_start;
    const bool inside = wanted >= slice.first && wanted < slice.end;
    const int column = inside ? wanted : 0;
    const Float4 norm = load_constant(reinterpret_cast<const Float4*>(op.weights.norm + stream_start + column));
    const Float4 factors = norm * (inside ? 1.0f : 0.0f);
    await_then_release();
    Float4 values[kQuadRows];
    stream.load(column, values);
    VARVE_UNROLL
    for (int row = 0; row < kQuadRows; ++row) {
      put_input<Formats>(tiling, matrix.columns, row, place, values[row] * factors);
    }
  }
  await_then_release();
  const int row = lane_index() % kQuadRows;
  float* out = args.partial(first_row + row, block_y()) + injects * args.inject_at();
  product.multiply(0, rows, {out, row < rows ? 1 : 0});
}

}  // namespace

VARVE_KERNEL(hyper_down_bf16, kHyperDown.bf16) { hyper_down<OnlyBf16>(args); }
VARVE_KERNEL(hyper_down_any, kHyperDown.any) { hyper_down<AnyFormat>(args); }

}  // namespace varve::gpu
