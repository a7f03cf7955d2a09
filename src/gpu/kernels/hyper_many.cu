#include "gpu/kernels/hyper_parts.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

using Formats = OnlyBf16With<Bf16ManyDots>;
constexpr int kSlices = ManyHyperArgs::kSlicesPerStream;
constexpr int kColumnBytes = group_bytes(WeightType::BF16) / kGroupWeights;  // of a tile

/// A warp makes its row of the block's input from its slice, and returns a lane's share of the sum of squares.
VARVE_DEVICE float put_slice(const HyperRead& op, const Tiling& tiling, int row) {
  constexpr int kSpan = 4 * kWarpLanes, kSpans = 3;  // the usual slice, so that all its loads start together
  const int columns = tiling.weights.matrix.columns;
  const int stream_index = block_y() / kSlices, first_column = block_y() % kSlices * columns;
  const auto* norms = reinterpret_cast<const Float4*>(op.weights.norm + block_y() * columns);
  float squares = 0;
  VARVE_NO_UNROLL
  for (int first = 4 * lane_index(); first - 4 * lane_index() < columns; first += kSpans * kSpan) {
    const auto place = [&](int span) { return minimum(first + span * kSpan, columns - 4); };
    Float4 factors[kSpans], values[kSpans];
    VARVE_UNROLL
    for (int span = 0; span < kSpans; ++span) factors[span] = load_constant(norms + place(span) / 4);
    await_then_release();
    const PendingStream stream(op, row, stream_index);
    VARVE_UNROLL
    for (int span = 0; span < kSpans; ++span) values[span] = stream.load(first_column + place(span));
    VARVE_UNROLL
    for (int span = 0; span < kSpans; ++span) {
      if (first + span * kSpan < columns) squares += dot(values[span], values[span]);
      put_input<Formats>(tiling, columns, row, first + span * kSpan, values[span] * factors[span]);
    }
  }
  return squares;
}

}  // namespace

VARVE_KERNEL(hyper_down_many, kHyperDownMany) {
  const int rows = args.op.residual.rows, warp = uniform_warp(), injects = block_x() == grid_x() - 1 ? 1 : 0;
  const Tiling& tiling = args.tilings[injects];
  const Matrix& matrix = tiling.weights.matrix;
  const int first_tile = injects ? 0 : block_x() * args.tiles;
  TileProduct<Formats> product(tiling,
                               {matrix.data + block_y() * matrix.columns * kColumnBytes, first_tile,
                                minimum(args.tiles, matrix.tiles() - first_tile), warp, tiling.warps},
                               warp);
  product.prefetch();

  if (warp < rows) {
    const float squares = warp_sum(put_slice(args.op, tiling, warp));
    if (injects && lane_index() == 0) args.partial(warp, block_y())[args.squares_at()] = squares;
  }
  await_then_release();
  const int row = lane_index() % kQuadRows;
  product.multiply(0, rows,
                   {args.partial(row, block_y()) + injects * args.inject_at(), ceil_div(rows - row, kQuadRows),
                    kQuadRows * args.slices() * args.partial_floats()});
}

// It lets the last kernel start at once, whose weights then arrive while the first still runs.
VARVE_KERNEL(hyper_activate, kHyperActivate) {
  release_next();
  await_previous();
  const HyperRead& op = args.op;
  const int rank = op.weights.down.rows, entries = rank + op.weights.inject.rows;
  const int row = block_y(), entry = block_x() * kHyperActivate.threads + thread_index();
  const RowPartials<kSlices> partials(args, row);
  const auto product = partials.product<float>(minimum(entry, entries - 1));
  if (entry < kMaxStreams) args.inverse_rms[row * kMaxStreams + entry] = partials.own_inverse_rms();
  if (entry < rank) {
    args.activated[row * rank + entry] = silu(product);
  } else if (entry < entries) {
    op.stream_weights[row * op.weights.inject.rows + entry - rank] = 2 * sigmoid(product);
  }
}

VARVE_KERNEL(hyper_up_many, kHyperUpMany) {
  const HyperRead& op = args.op;
  const Tiling& tiling = args.tiling;
  const int rows = op.residual.rows, warp = uniform_warp();
  const GateTiles gate_tiles(op, tiling, warp);
  TileProduct<Formats> product(tiling, gate_tiles.range, warp);
  product.prefetch();

  const int row = warp, column = block_x() * kGroupWeights + lane_index();
  StreamsColumn own;
  own.load_norms(op, column);
  await_then_release();
  VARVE_UNROLL
  for (int first = 0; first < kMostQuads * kQuadRows; first += kQuadRows) {
    fetch_input(tiling, first, rows - first, [&](int i) { return first + i; });
  }
  if (row < rows) {
    own.update(op, row, column, [&] { return args.inverse_rms[row * kMaxStreams + lane_index() % kMaxStreams]; });
  }

  auto& gates = *reinterpret_cast<ManyHyperUpArgs::Gates*>(shared_at(tiling.end_of_shared()));
  product.multiply(0, rows, gate_tiles.output(gates));
  block_barrier();
  if (row < rows) own.finish(op, args.int8_out, gates[row], row, column);
}

}  // namespace varve::gpu
