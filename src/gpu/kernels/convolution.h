#pragma once

#include "gpu/kernels/vectors.h"

namespace varve::gpu {

/// Of four taps, for four adjacent channels.
class DepthwiseConvolution {
 public:
  /// `weights` is [channels, 4].
  VARVE_DEVICE DepthwiseConvolution(const float* weights, int first_channel) {
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) taps_[i] = load_constant(reinterpret_cast<const Float4*>(weights) + first_channel + i);
  }

  VARVE_DEVICE static DepthwiseConvolution in_shared_memory(const float* weights, int first_channel) {
    DepthwiseConvolution convolution;
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) convolution.taps_[i] = load4(weights + 4 * (first_channel + i));
    return convolution;
  }

  /// From four rows, oldest first.
  VARVE_DEVICE Float4 operator()(const Float4* rows) const {
    return {dot(taps_[0], {rows[0].x, rows[1].x, rows[2].x, rows[3].x}),
            dot(taps_[1], {rows[0].y, rows[1].y, rows[2].y, rows[3].y}),
            dot(taps_[2], {rows[0].z, rows[1].z, rows[2].z, rows[3].z}),
            dot(taps_[3], {rows[0].w, rows[1].w, rows[2].w, rows[3].w})};
  }

 private:
  DepthwiseConvolution() = default;

  Float4 taps_[4];
};

}  // namespace varve::gpu
