#include "gpu/kernels/hyper_parts.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

/// Of each row's warps, the last finishes it, a lane a column. The others make the product's input.
constexpr int kRowWarps = HyperUpArgs::kWarps / kQuadRows;

using Partials = RowPartials<HyperArgs::kSlicesPerStream>;

VARVE_DEVICE void weigh_streams(const HyperArgs& args, int first_row, int rows) {
  await_then_release();
  if (warp_index() >= rows) return;
  const int row = first_row + warp_index(), streams = args.op.weights.inject.rows;
  const auto product =
      Partials(args, row).product<float>(args.inject_at() + (lane_index() < streams ? lane_index() : 0));
  if (lane_index() < streams) args.op.stream_weights[row * streams + lane_index()] = 2 * sigmoid(product);
}

template <class Formats>
VARVE_DEVICE void hyper_up(const HyperUpArgs& args) {
  const HyperRead& op = args.op;
  const Tiling& tiling = args.tiling;
  const int rank = op.weights.down.rows;
  const int first_row = block_y() * kQuadRows, rows = minimum(kQuadRows, op.residual.rows - first_row);
  if (block_x() == grid_x() - 1) return weigh_streams(args, first_row, rows);

  const int warp = uniform_warp();
  const GateTiles gate_tiles(op, tiling, warp);
  if (Formats::kMayBeQuantised) fetch_codebook(tiling);
  TileProduct<Formats> product(tiling, gate_tiles.range, warp);
  product.prefetch();

  const int row = warp % kQuadRows, part = warp / kQuadRows, column = block_x() * kGroupWeights + lane_index();
  const bool finishes = row < rows && part == kRowWarps - 1;
  StreamsColumn own;
  if (finishes) own.load_norms(op, column);
  await_then_release();
  if (finishes) {
    own.update(op, first_row + row, column, [&] { return Partials(args, first_row + row).own_inverse_rms(); });
  } else if (row < rows) {
    VARVE_NO_UNROLL
    for (int first = 4 * kWarpLanes * part; first < rank; first += 4 * kWarpLanes * (kRowWarps - 1)) {
      const int index = first + 4 * lane_index();
      const auto products = Partials(args, first_row + row).product<Float4>(index < rank ? index : 0);
      put_input<Formats>(tiling, rank, row, index, silu(products));
    }
  }

  auto& gates = *reinterpret_cast<HyperUpArgs::Gates*>(shared_at(tiling.end_of_shared()));
  product.multiply(0, rows, gate_tiles.output(gates));
  block_barrier();
  if (finishes) own.finish(op, args.int8_out, gates[row], first_row + row, column);
}

}  // namespace

VARVE_KERNEL(hyper_up_bf16, kHyperUp.bf16) { hyper_up<OnlyBf16>(args); }
VARVE_KERNEL(hyper_up_any, kHyperUp.any) { hyper_up<AnyFormat>(args); }

}  // namespace varve::gpu
