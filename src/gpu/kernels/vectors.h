#pragma once

// Arithmetic on four floats at a time, a row's norm and the residual's update, which several kernels apply on the way.

#include "gpu/primitives.h"
#include "ops/residual.h"

namespace varve::gpu {

VARVE_DEVICE Float4 load4(const float* address) { return *reinterpret_cast<const Float4*>(address); }
VARVE_DEVICE Float4 load4(const Half* address) {
  const Words2 pairs = *reinterpret_cast<const Words2*>(address);
  const Float2 low = unpack_halves(pairs.x), high = unpack_halves(pairs.y);
  return {low.x, low.y, high.x, high.y};
}
VARVE_DEVICE void store4(float* address, Float4 value) { *reinterpret_cast<Float4*>(address) = value; }
VARVE_DEVICE void store4(Half* address, Float4 value) {
  *reinterpret_cast<Words2*>(address) = {pack_halves(value.x, value.y), pack_halves(value.z, value.w)};
}

VARVE_DEVICE Float4 operator+(Float4 a, Float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
VARVE_DEVICE Float4 operator*(Float4 a, Float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
VARVE_DEVICE Float4 operator*(Float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
VARVE_DEVICE float dot(Float4 a, Float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
VARVE_DEVICE Float4 sigmoid(Float4 a) { return {sigmoid(a.x), sigmoid(a.y), sigmoid(a.z), sigmoid(a.w)}; }
VARVE_DEVICE Float4 silu(Float4 a) { return a * sigmoid(a); }
VARVE_DEVICE float largest_magnitude(Float4 a) {
  return maximum(maximum(absolute(a.x), absolute(a.y)), maximum(absolute(a.z), absolute(a.w)));
}

/// Of a block's row, from each thread's sum of squares. It takes a float of shared memory for each warp.
template <int kWarps>
VARVE_DEVICE float rms_factor(float squares, int width, float epsilon) {
  float* of_warp = shared_memory<float>();
  squares = warp_sum(squares);
  if (lane_index() == 0) of_warp[warp_index()] = squares;
  block_barrier();
  squares = warp_sum(lane_index() < kWarps ? of_warp[lane_index()] : 0.0f);
  return inverse_square_root(squares / static_cast<float>(width) + epsilon);
}

/// One stream of one row of the residual, seen with a block's output added. T is float or Float4.
class UpdatedStream {
 public:
  VARVE_DEVICE UpdatedStream(const Residual& residual, const BlockOutput& output, int row, int stream)
      : values_(residual.values + (static_cast<size_t>(row) * residual.streams + stream) * residual.width),
        added_(output.values ? output.values + static_cast<size_t>(row) * residual.width : nullptr),
        weight_(output.values && output.stream_weights ? output.stream_weights[row * residual.streams + stream] : 1) {}

  template <class T>
  VARVE_DEVICE T get(int column) const {
    const T value = *reinterpret_cast<const T*>(values_ + column);
    return added_ ? value + *reinterpret_cast<const T*>(added_ + column) * weight_ : value;
  }

  /// Also stores the sum in the residual, so it is called once for a column.
  template <class T>
  VARVE_DEVICE T apply(int column) const {
    const T value = get<T>(column);
    if (added_) *reinterpret_cast<T*>(values_ + column) = value;
    return value;
  }

  VARVE_DEVICE const float* stored() const { return values_; }

 private:
  float* values_;
  const float* added_;
  float weight_;
};

}  // namespace varve::gpu
