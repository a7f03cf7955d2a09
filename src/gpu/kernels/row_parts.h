#pragma once

// How a block or a warp goes through a row of activations.

#include "gpu/kernels/rows.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {

/// Calls `visit` with the first of each four columns that are this thread's.
template <int kThreads = kRowThreads, class Visit>
VARVE_DEVICE void for_own_columns(int width, Visit visit) {
  for (int column = 4 * (thread_index() % kThreads); column < width; column += 4 * kThreads) visit(column);
}

/// Applies the pending output to a stream, and stores rms(stream) * weight.
template <class Element>
VARVE_DEVICE void normalise(const UpdatedStream& stream, int width, float epsilon, const float* weight, Element* out) {
  float squares = 0;
  for_own_columns(width, [&](int column) {
    const auto values = stream.apply<Float4>(column);
    squares += dot(values, values);
  });
  const float factor = rms_factor<kRowWarps>(squares, width, epsilon);
  for_own_columns(width, [&](int column) {
    store4(out + column, load4(stream.stored() + column) * factor * load4(weight + column));
  });
}

/// A warp, or a block with a float of shared memory for each warp, stores `values(column)` as one of the rows of `out`.
template <int kThreads = kWarpLanes, class Values>
VARVE_DEVICE void store_scaled(const HalfRows& out, size_t row, int width, Values values) {
  // Far from overflow, and small values keep their precision down to a ten-millionth of the largest.
  constexpr float kLargest = 1024;
  float largest = 1e-30f;
  for_own_columns<kThreads>(width, [&](int column) { largest = maximum(largest, largest_magnitude(values(column))); });
  largest = warp_max(largest);
  if constexpr (kThreads > kWarpLanes) {
    float* of_warp = shared_memory<float>();
    if (lane_index() == 0) of_warp[warp_index()] = largest;
    block_barrier();
    largest = lanes_max<kThreads / kWarpLanes>(of_warp[lane_index() % (kThreads / kWarpLanes)]);
  }
  // A power of two, so that scaling rounds nothing.
  const float scale = bits_to_float(float_to_bits(largest / kLargest) & 0x7f800000u), inverse = 1 / scale;
  if (thread_index() % kThreads == 0) out.scales[row] = scale;
  for_own_columns<kThreads>(width,
                            [&](int column) { store4(out.halves + row * width + column, values(column) * inverse); });
}

VARVE_DEVICE int row_of_warp() { return block_x() * kRowWarps + warp_index(); }

}  // namespace varve::gpu
