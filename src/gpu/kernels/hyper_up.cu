#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

constexpr int kStreamShift = 2;
static_assert(1 << kStreamShift == kMaxStreams);

/// One stream's entry of the partials, summed over its slices.
template <class T>
VARVE_DEVICE T over_slices(const HyperArgs& args, int row, int stream, int index) {
  T sum{};
  VARVE_UNROLL
  for (int i = 0; i < HyperArgs::kSlicesPerStream; ++i) {
    sum = sum + *reinterpret_cast<const T*>(args.partial(row, stream * HyperArgs::kSlicesPerStream + i) + index);
  }
  return sum;
}

VARVE_DEVICE float inverse_rms(const HyperArgs& args, int row, int stream) {
  const auto squares = over_slices<float>(args, row, stream, args.squares_at());
  return inverse_square_root(squares * reciprocal(static_cast<float>(args.op.residual.width)) + args.op.epsilon);
}

/// An entry of `down` or `inject` times the normalised streams, divided by their number.
template <class T>
VARVE_DEVICE T normalised_product(const HyperArgs& args, int row, int index) {
  const int streams = args.op.residual.streams;
  T sum{};
  VARVE_UNROLL
  for (int i = 0; i < kMaxStreams; ++i) {
    const int stream = minimum(i, streams - 1);  // no branch, so that all loads start together
    sum = sum + over_slices<T>(args, row, stream, index) * (i < streams ? inverse_rms(args, row, stream) : 0);
  }
  return sum * reciprocal(static_cast<float>(streams));
}

VARVE_DEVICE void weigh_streams(const HyperArgs& args, int first_row, int rows) {
  await_previous();
  const int row = first_row + thread_index() / kMaxStreams, stream = thread_index() % kMaxStreams;
  if (row >= first_row + rows || stream >= args.op.weights.inject.rows) return;
  args.op.stream_weights[row * args.op.residual.streams + stream] =
      2 * sigmoid(normalised_product<float>(args, row, args.inject_at() + stream));
}

template <int kRows>
VARVE_DEVICE void hyper_up(const HyperArgs& args) {
  release_next();
  const HyperRead& op = args.op;
  const int width = op.residual.width, streams = op.residual.streams;
  const int first_row = block_y() * kRows, rows = minimum(kRows, op.residual.rows - first_row);
  if (block_x() == grid_x() - 1) return weigh_streams(args, first_row, rows);

  // The last threads, which have the least input to stage, each take one stream of one column of one row.
  const int place = kMatvecThreads - 1 - thread_index();
  const int stream = place % kMaxStreams, tile_row = place / kMaxStreams % kTileRows;
  const int row = place / (kMaxStreams * kTileRows), column = block_x() * kTileRows + tile_row;
  float normalised = 0;
  const auto update_residual = [&] {
    if (row >= rows || stream >= streams) return;
    const float scale = inverse_rms(args, first_row + row, stream) * op.weights.norm[stream * width + column];
    normalised = UpdatedStream(op.residual, op.pending, first_row + row, stream).apply<float>(column) * scale;
  };
  const auto activated = [&](int input_row, int index) {
    return silu(normalised_product<Float4>(args, first_row + input_row, index));
  };
  const TileShare share{block_x(), kStreamShift, width / kTileRows, 0, op.weights.up.groups()};
  const TileProduct<kRows> product({op.weights.up, args.up_codebook}, share, rows, activated, update_residual);

  if (row >= rows) return;
  const float sum = lanes_sum<kMaxStreams>(sigmoid(product.result(row, stream, tile_row)) * normalised);
  if (stream == 0) op.out[(first_row + row) * width + column] = sum * reciprocal(static_cast<float>(streams));
}

}  // namespace

VARVE_KERNEL(hyper_up_one, kHyperUp.one) { hyper_up<1>(args); }
VARVE_KERNEL(hyper_up_few, kHyperUp.few) { hyper_up<kMatvecRows>(args); }

}  // namespace varve::gpu
