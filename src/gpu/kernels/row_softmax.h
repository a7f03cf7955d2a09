#pragma once

// A running softmax whose scores never leave a warp's registers.

#include "gpu/primitives.h"

namespace varve::gpu {

/// Below any score, yet finite, so that the difference of two is never NaN.
inline constexpr float kNoScore = -1e30f;

/// RDNA3's fragments take twice the registers, so its compiler must not load many ahead.
VARVE_DEVICE void hold_back_loads() {
  if constexpr (sizeof(FragmentB) > 16) warp_barrier();
}

/// Gives each element what `combine` makes of its whole row.
template <class Combine>
VARVE_DEVICE Accumulator across_rows(Accumulator tile, Combine combine) {
  const auto across_lanes = [&](float value, int lanes) {
    VARVE_UNROLL
    for (int step = 1; step < lanes; step *= 2) value = combine(value, shuffle_xor(value, step));
    return value;
  };
  float* v = tile.v;
  if (accumulator_row_lanes() == 4) {
    VARVE_UNROLL
    for (int j = 0; j < 4; j += 2) {
      v[j] = v[j + 1] = v[j + 4] = v[j + 5] =
          across_lanes(combine(combine(v[j], v[j + 1]), combine(v[j + 4], v[j + 5])), 4);
    }
  } else {
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) v[j] = across_lanes(v[j], 16);
  }
  return tile;
}

/// Leaves each row only its first `visible(j)` scores, for the j of an element in that row.
template <int kParts, class Visible>
VARVE_DEVICE void hide_scores(Accumulator (&scores)[kParts], Visible visible) {
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    const int left = visible(j) - accumulator_column(j);
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) scores[part].v[j] = 16 * part < left ? scores[part].v[j] : kNoScore;
  }
}

/// For 16 queries, the rows, it adds up kSlices * 16 dimensions of their weighted values.
template <int kSlices>
class RowSoftmax {
 public:
  VARVE_DEVICE RowSoftmax() {
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) level_.v[j] = kNoScore / 2;
  }

  /// The scores of kParts * 16 more positions, and their values, [position][dimension] in shared memory.
  template <int kParts>
  VARVE_DEVICE void add(const Accumulator (&scores)[kParts], const Half* values, int stride) {
    follow(scores);
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      Accumulator weights;
      VARVE_UNROLL
      for (int j = 0; j < 8; ++j) totals_.v[j] += weights.v[j] = exponential(scores[part].v[j] - level_.v[j]);
      const FragmentA halves = to_fragment_a(weights);
      VARVE_UNROLL
      for (int n = 0; n < kSlices; ++n) {
        multiply_add(sums_[n], halves, load_b_transposed(values + 16 * (part * stride + n), stride));
        if (n % 2 == 1) hold_back_loads();
      }
    }
  }

  /// Normalises the sums, and returns the logarithm of each row's denominator.
  VARVE_DEVICE Accumulator finish() {
    Accumulator logarithms = across_rows(totals_, [](float a, float b) { return a + b; });
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const float total = maximum(logarithms.v[j], 1.0f);  // it is less only if nothing was visible
      scale(j, reciprocal(total));
      logarithms.v[j] = level_.v[j] + logarithm(total);
    }
    return logarithms;
  }

  using Sums = Accumulator[kSlices];
  VARVE_DEVICE Sums& sums() { return sums_; }

 private:
  /// Weights are relative to a level, which need rise only when one would near the range of a half. That is seldom.
  template <int kParts>
  VARVE_DEVICE void follow(const Accumulator (&scores)[kParts]) {
    constexpr float kSlack = 8;
    Accumulator highest = level_;
    bool outgrown = false;
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      VARVE_UNROLL
      for (int part = 0; part < kParts; ++part) highest.v[j] = maximum(highest.v[j], scores[part].v[j]);
      outgrown |= highest.v[j] > level_.v[j] + kSlack;
    }
    if (ballot(outgrown) == 0) return;
    highest = across_rows(highest, [](float a, float b) { return maximum(a, b); });
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const float factor = exponential(level_.v[j] - highest.v[j]);
      totals_.v[j] *= factor;
      scale(j, factor);
    }
    level_ = highest;
  }

  VARVE_DEVICE void scale(int j, float factor) {
    VARVE_UNROLL
    for (int n = 0; n < kSlices; ++n) sums_[n].v[j] *= factor;
  }

  Accumulator level_;
  Accumulator totals_ = {};  // of the weights at each element's place
  Accumulator sums_[kSlices] = {};
};

}  // namespace varve::gpu
