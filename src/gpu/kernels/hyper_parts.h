#pragma once

// The steps of a narrow hyper-connection read around its two products.

#include "gpu/kernels/hyper.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {

/// One stream of a row, with the pending output added. With nothing to add it adds none of itself: a branch would keep
/// a thread's loads from starting together.
class PendingStream {
 public:
  VARVE_DEVICE PendingStream(const HyperRead& op, int row, int stream) {
    const Residual& residual = op.residual;
    const bool adds = op.pending.values != nullptr, weighted = adds && op.pending.stream_weights != nullptr;
    const unsigned index = row * residual.streams + stream;
    const float weight = (weighted ? op.pending.stream_weights : residual.values)[index];
    values_ = residual.values + index * residual.width;
    added_ = (adds ? op.pending.values : residual.values) + static_cast<unsigned>(row * residual.width);
    weight_ = weighted ? weight : adds ? 1 : 0;
  }

  VARVE_DEVICE Float4 load(int column) const { return load4(values_ + column) + load4(added_ + column) * weight_; }

 private:
  const float* values_;
  const float* added_;
  float weight_;
};

/// What the first kernel left of one row. A whole warp uses it. Streams past the last stand in for it, with no weight,
/// so that all loads start together.
template <int kSlices>
class RowPartials {
 public:
  VARVE_DEVICE RowPartials(const SlicedHyperArgs<kSlices>& args, int row)
      : first_(args.partial(row, 0)), stride_(args.partial_floats()), streams_(args.op.residual.streams) {
    const int stream = lane_index() % kMaxStreams;
    const auto squares = of_stream<float>(stream, args.squares_at());
    const float mean = squares * reciprocal(static_cast<float>(args.op.residual.width));
    own_inverse_rms_ = stream < streams_ ? inverse_square_root(mean + args.op.epsilon) : 0;
  }

  /// Lane i has stream i's.
  VARVE_DEVICE float own_inverse_rms() const { return own_inverse_rms_; }

  /// An entry of `down` or `inject` times the normalised streams, divided by their number.
  template <class T>
  VARVE_DEVICE T product(int index) const {
    T parts[kMaxStreams], sum{};
    VARVE_UNROLL
    for (int stream = 0; stream < kMaxStreams; ++stream) parts[stream] = of_stream<T>(stream, index);
    VARVE_UNROLL
    for (int stream = 0; stream < kMaxStreams; ++stream) sum = sum + parts[stream] * shuffle(own_inverse_rms_, stream);
    return sum * reciprocal(static_cast<float>(streams_));
  }

 private:
  template <class T>
  VARVE_DEVICE T of_stream(int stream, int index) const {
    const unsigned at = minimum(stream, streams_ - 1) * kSlices * stride_ + index;
    T sum = *reinterpret_cast<const T*>(first_ + at);
    VARVE_UNROLL
    for (int slice = 1; slice < kSlices; ++slice)
      sum = sum + *reinterpret_cast<const T*>(first_ + (at + slice * stride_));
    return sum;
  }

  const float* first_;
  int stride_;
  int streams_;
  float own_inverse_rms_;
};

/// A block of `up` makes the gates of a group of columns in every stream. This is a warp's part in that.
class GateTiles {
 public:
  VARVE_DEVICE GateTiles(const HyperRead& op, const Tiling& tiling, int warp) {
    const int stream_warps = tiling.warps / kMaxStreams;
    stream_ = quotient(warp, stream_warps);
    first_gate_ = stream_ * op.residual.width + block_x() * kGroupWeights;
    range = {op.weights.up.data, first_gate_ / kTileRows, stream_ < op.residual.streams ? kGroupWeights / kTileRows : 0,
             warp - stream_ * stream_warps, stream_warps};
  }

  template <int kRows>
  VARVE_DEVICE ProductOutput output(RowGates (&gates)[kRows]) const {
    return {gates[lane_index() % kQuadRows][stream_ % kMaxStreams] - first_gate_, kRows / kQuadRows,
            kQuadRows * kMaxStreams * kGroupWeights};
  }

  TileRange range;

 private:
  int stream_;
  int first_gate_;
};

/// One column of a row, in every stream.
class StreamsColumn {
 public:
  VARVE_DEVICE void load_norms(const HyperRead& op, int column) {
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) {
      normalised_[i] =
          load_constant(op.weights.norm + minimum(i, op.residual.streams - 1) * op.residual.width + column);
    }
  }

  /// Applies the pending output to the residual. `find_inverse_rms()` gives lane i stream i's, and is called once the
  /// other loads have started.
  template <class Find>
  VARVE_DEVICE void update(const HyperRead& op, int row, int column, Find find_inverse_rms) {
    const int streams = op.residual.streams, width = op.residual.width;
    const bool adds = op.pending.values != nullptr, weighted = adds && op.pending.stream_weights != nullptr;
    float* residual = op.residual.values + (row * streams * width + column);
    const float added = adds ? op.pending.values[row * width + column] : 0;
    const float own_weight =
        weighted ? op.pending.stream_weights[row * streams + minimum(lane_index(), streams - 1)] : 1;
    float values[kMaxStreams];
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) values[i] = residual[minimum(i, streams - 1) * width];
    const float own_inverse_rms = find_inverse_rms();
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) {
      values[i] += added * shuffle(own_weight, i);
      if (i < streams) residual[i * width] = values[i];
      normalised_[i] *= values[i] * shuffle(own_inverse_rms, i);
    }
  }

  /// Stores the mean of the gated streams.
  VARVE_DEVICE void finish(const HyperRead& op, const Int8Rows& int8_out, const RowGates& gates, int row,
                           int column) const {
    const int streams = op.residual.streams;
    float sum = 0;
    VARVE_UNROLL
    for (int i = 0; i < kMaxStreams; ++i) sum += i < streams ? sigmoid(gates[i][lane_index()]) * normalised_[i] : 0;
    const float mean = sum * reciprocal(static_cast<float>(streams));
    op.out[row * op.residual.width + column] = mean;
    store_int8(int8_out, row, column, mean);
  }

 private:
  float normalised_[kMaxStreams] = {};
};

}  // namespace varve::gpu
