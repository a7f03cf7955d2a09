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

template <int kRows>
VARVE_DEVICE void hyper_up(const HyperArgs& args) {
  release_next();
  const HyperRead& op = args.op;
  const int width = op.residual.width, streams = op.residual.streams;
  const int first_row = block_y() * kRows, rows = minimum(kRows, op.residual.rows - first_row);
  const TileShare share{block_x(), kStreamShift, width / kTileRows, 0, op.weights.up.groups()};
  const TileProduct<kRows> product({op.weights.up, args.up_codebook}, share, rows, [&](int row, int column) {
    return silu(normalised_product<Float4>(args, first_row + row, column));
  });

  // A thread now takes one stream of one column of one row; the last warp is free for the stream weights.
  const int stream = thread_index() % kMaxStreams;
  if (const int row = thread_index() / (kMaxStreams * kTileRows); row < rows) {
    const int tile_row = thread_index() / kMaxStreams % kTileRows, column = block_x() * kTileRows + tile_row;
    float gated = 0;
    if (stream < streams) {
      const float scale = inverse_rms(args, first_row + row, stream) * op.weights.norm[stream * width + column];
      const auto value = UpdatedStream(op.residual, op.pending, first_row + row, stream).apply<float>(column);
      gated = sigmoid(product.result(row, stream, tile_row)) * value * scale;
    }
    gated = lanes_sum<kMaxStreams>(gated);
    if (stream == 0) op.out[(first_row + row) * width + column] = gated / static_cast<float>(streams);
  } else if (block_x() == 0 && warp_index() == kMatvecWarps - 1) {
    const int weighted_row = first_row + lane_index() / kMaxStreams;
    if (weighted_row < first_row + rows && stream < op.weights.inject.rows) {
      op.stream_weights[weighted_row * streams + stream] =
          2 * sigmoid(normalised_product<float>(args, weighted_row, args.inject_at() + stream));
    }
  }
}

}  // namespace

VARVE_KERNEL(hyper_up_one, kHyperUp.one) { hyper_up<1>(args); }
VARVE_KERNEL(hyper_up_few, kHyperUp.few) { hyper_up<kMatvecRows>(args); }

}  // namespace varve::gpu
