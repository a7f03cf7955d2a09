#pragma once

#include "format/matrix.h"

namespace varve {

inline constexpr int kMaxStreams = 4;

struct Residual {
  float* values;  // [rows, streams, width]
  int32_t rows;
  int32_t streams;
  int32_t width;
};

/// What a block adds to the residual: R_s += stream_weights[s] * values. The next read applies it, to save a pass.
struct BlockOutput {
  const float* values;          // [rows, width]; null if there is nothing to add
  const float* stream_weights;  // [rows, streams]; null means 1
};

/// Applies `output` to the residual.
struct ResidualWrite {
  Residual residual;
  BlockOutput output;
};

/// Applies `pending` to a residual of one stream; then out = rms(R) * weight.
struct NormRead {
  Residual residual;
  BlockOutput pending;
  float epsilon;
  const float* weight;  // [width]
  float* out;           // [rows, width]
};

struct HyperWeights {
  const float* norm;  // [streams, width]
  Matrix down;        // streams * width -> rank
  Matrix up;          // rank -> streams * width
  Matrix inject;      // streams * width -> streams; no rows in the final mixer
};

/// Applies `pending` to the residual; then, with C streams and N_s = rms(R_s) * norm_s:
///   G              = sigmoid(up * silu(down * N / C))
///   out            = sum over s of G_s * N_s, divided by C
///   stream_weights = 2 sigmoid(inject * N / C), if `inject` has rows
/// `stream_weights` is not `pending.stream_weights`, and `out` is not `pending.values`.
struct HyperRead {
  Residual residual;
  BlockOutput pending;
  float epsilon;
  HyperWeights weights;
  float* out;             // [rows, width]
  float* stream_weights;  // [rows, streams]
};

}  // namespace varve
