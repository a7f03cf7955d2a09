#pragma once

// In every op, activations are dense row-major f32 at 16-byte aligned addresses on the device, and arguments do not
// overlap unless the op says so. rms(v) = v / sqrt(mean(v^2) + epsilon).

#include "format/matrix.h"

namespace varve {

struct Projection {
  Matrix weights;
  float* out;  // [rows, weights.rows]
};

inline constexpr int kMaxProjections = 5;

/// out = weights * input, for each of a few matrices that share an input.
/// Quantised matrices may meet int8 activations with one scale per 32; float matrices never do.
struct Project {
  int32_t rows;
  const float* input;  // [rows, columns]
  int32_t count;
  Projection parts[kMaxProjections];
};

/// out = silu(gate) * up, element by element.
struct SwiGlu {
  int32_t rows;
  int32_t width;
  const float* gate;
  const float* up;
  float* out;
};

/// Row r of `out` is `copies` copies of row `indices[r]` of `input`, or of row r if `indices` is null.
struct CopyRows {
  int32_t rows;
  int32_t width;
  int32_t copies;
  const int32_t* indices;
  const float* input;
  float* out;  // [rows, copies, width]
};

}  // namespace varve
