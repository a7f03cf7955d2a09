#pragma once

#include "ops/batch.h"
#include "ops/residual.h"

namespace varve {

inline constexpr int kNgramTaps = 4;

/// Mixes the projected n-gram embedding into the residual. For each stream s:
///   a   = <rms(key_s) * key_norm_s, rms(R_s) * query_norm_s> / sqrt(width)
///   U_s = sigmoid(sign(a) sqrt(max(|a|, 1e-6))) value
///   n_s = rms(U_s) * convolution_norm_s
///   R   = R + U + silu(convolution of n at p - 3 dilation, p - 2 dilation, p - dilation and p)
/// Its state is the last 3 * dilation rows of n, oldest first.
struct NgramMix {
  Batch batch;
  Residual residual;
  int32_t dilation;
  float epsilon;
  size_t state_offset;
  const float* key_norm;          // [streams, width]
  const float* query_norm;        // [streams, width]
  const float* convolution_norm;  // [streams, width]
  const float* convolution;       // [streams * width, 4]
  const float* key;               // [rows, streams, width]
  const float* value;             // [rows, width]

  VARVE_INLINE constexpr int history_rows() const { return (kNgramTaps - 1) * dilation; }
  VARVE_INLINE constexpr size_t state_bytes() const {
    return sizeof(float) * history_rows() * residual.streams * residual.width;
  }
};

}  // namespace varve
