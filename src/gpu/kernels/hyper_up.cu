#include "gpu/kernels/hyper.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

constexpr int kSlices = HyperArgs::kSlicesPerStream;
/// Of each row's warps, the last finishes it, a lane a column. The others make the product's input.
constexpr int kRowWarps = HyperUpArgs::kWarps / kQuadRows;

/// What the first kernel left of one row. A whole warp uses it. Streams past the last stand in for it, with no weight,
/// so that all loads start together.
class Partials {
 public:
  VARVE_DEVICE Partials(const HyperArgs& args, int row)
      : first_(args.partial(row, 0)), stride_(args.partial_floats()), streams_(args.op.residual.streams) {
    const int stream = lane_index() % kMaxStreams;
    const auto squares = of_stream<float>(stream, args.squares_at());
    const float mean = squares * reciprocal(static_cast<float>(args.op.residual.width));
    own_inverse_rms_ = stream < streams_ ? inverse_square_root(mean + args.op.epsilon) : 0;
  }

  VARVE_DEVICE float inverse_rms(int stream) const { return shuffle(own_inverse_rms_, stream); }

  /// An entry of `down` or `inject` times the normalised streams, divided by their number.
  template <class T>
  VARVE_DEVICE T product(int index) const {
    T parts[kMaxStreams], sum{};
    VARVE_UNROLL
    for (int stream = 0; stream < kMaxStreams; ++stream) parts[stream] = of_stream<T>(stream, index);
    VARVE_UNROLL
    for (int stream = 0; stream < kMaxStreams; ++stream) sum = sum + parts[stream] * inverse_rms(stream);
    return sum * reciprocal(static_cast<float>(streams_));
  }

 private:
  template <class T>
  VARVE_DEVICE T of_stream(int stream, int index) const {
    static_assert(kSlices == 2);
    const unsigned at = minimum(stream, streams_ - 1) * kSlices * stride_ + index;
    return *reinterpret_cast<const T*>(first_ + at) + *reinterpret_cast<const T*>(first_ + (at + stride_));
  }

  const float* first_;
  int stride_;
  int streams_;
  float own_inverse_rms_;
};

VARVE_DEVICE void weigh_streams(const HyperArgs& args, int first_row, int rows) {
  await_then_release();
  if (warp_index() >= rows) return;
  const int row = first_row + warp_index(), streams = args.op.weights.inject.rows;
  const auto product =
      Partials(args, row).product<float>(args.inject_at() + (lane_index() < streams ? lane_index() : 0));
  if (lane_index() < streams) args.op.stream_weights[row * streams + lane_index()] = 2 * sigmoid(product);
}

/// One column of a row, in every stream.
class Column {
 public:
  VARVE_DEVICE void load_norms(const HyperRead& op, int column) {
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) {
      normalised_[i] =
          load_constant(op.weights.norm + minimum(i, op.residual.streams - 1) * op.residual.width + column);
    }
  }

  /// Applies the pending output to the residual.
  VARVE_DEVICE void update(const HyperArgs& args, int row, int column) {
    const HyperRead& op = args.op;
    const int streams = op.residual.streams, width = op.residual.width;
    const bool adds = op.pending.values != nullptr, weighted = adds && op.pending.stream_weights != nullptr;
    float* residual = op.residual.values + (row * streams * width + column);
    const float added = adds ? op.pending.values[row * width + column] : 0;
    const float own_weight =
        weighted ? op.pending.stream_weights[row * streams + minimum(lane_index(), streams - 1)] : 1;
    float values[kMaxStreams];
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) values[i] = residual[minimum(i, streams - 1) * width];
    const Partials partials(args, row);
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) {
      values[i] += added * shuffle(own_weight, i);
      if (i < streams) residual[i * width] = values[i];
      normalised_[i] *= values[i] * partials.inverse_rms(i);
    }
  }

  VARVE_DEVICE float mix(const float (&gates)[kMaxStreams][kGroupWeights], int streams) const {
    float sum = 0;
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) sum += i < streams ? sigmoid(gates[i][lane_index()]) * normalised_[i] : 0;
    return sum * reciprocal(static_cast<float>(streams));
  }

 private:
  float normalised_[kMaxStreams] = {};
};

template <class Formats>
VARVE_DEVICE void hyper_up(const HyperUpArgs& args) {
  const HyperRead& op = args.op;
  const Tiling& tiling = args.tiling;
  const int width = op.residual.width, rank = op.weights.down.rows;
  const int first_row = block_y() * kQuadRows, rows = minimum(kQuadRows, op.residual.rows - first_row);
  if (block_x() == grid_x() - 1) return weigh_streams(args, first_row, rows);

  const int warp = uniform_warp(), stream_warps = tiling.warps / kMaxStreams, stream = quotient(warp, stream_warps);
  const int first_column = block_x() * kGroupWeights, first_gate = stream * width + first_column;
  const int tiles = stream < op.residual.streams ? kGroupWeights / kTileRows : 0;
  if (Formats::kMayBeQuantised) fetch_codebook(tiling);
  TileProduct<Formats> product(
      tiling, {op.weights.up.data, first_gate / kTileRows, tiles, warp - stream * stream_warps, stream_warps}, warp);
  product.prefetch();

  const int row = warp % kQuadRows, part = warp / kQuadRows, column = first_column + lane_index();
  const bool finishes = row < rows && part == kRowWarps - 1;
  Column own;
  if (finishes) own.load_norms(op, column);
  await_then_release();
  if (finishes) {
    own.update(args, first_row + row, column);
  } else if (row < rows) {
    VARVE_NO_UNROLL
    for (int first = 4 * kWarpLanes * part; first < rank; first += 4 * kWarpLanes * (kRowWarps - 1)) {
      const int index = first + 4 * lane_index();
      const auto products = Partials(args, first_row + row).product<Float4>(index < rank ? index : 0);
      put_input<Formats>(tiling, rank, row, index, silu(products));
    }
  }

  auto& gates = *reinterpret_cast<HyperUpArgs::Gates*>(shared_at(tiling.end_of_shared()));
  product.multiply(0, rows, {gates[lane_index() % kQuadRows][stream % kMaxStreams] - first_gate, 1});
  block_barrier();
  if (!finishes) return;
  const float mean = own.mix(gates[row], op.residual.streams);
  op.out[(first_row + row) * width + column] = mean;
  store_int8(args.int8_out, first_row + row, column, mean);
}

}  // namespace

VARVE_KERNEL(hyper_up_bf16, kHyperUp.bf16) { hyper_up<OnlyBf16>(args); }
VARVE_KERNEL(hyper_up_any, kHyperUp.any) { hyper_up<AnyFormat>(args); }

}  // namespace varve::gpu
