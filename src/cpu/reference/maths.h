#pragma once

// The notation of the formulas in ops/.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "ops/batch.h"

namespace varve::cpu::reference {

using Values = std::span<float>;
using ConstValues = std::span<const float>;

/// Row `index` of a dense array whose rows hold `width` elements.
template <class T>
std::span<T> row_of(T* array, std::size_t index, std::size_t width) {
  return {array + index * width, width};
}

inline std::vector<float> zeros(std::size_t rows, std::size_t width) { return std::vector<float>(rows * width); }

inline std::span<const Segment> segments_of(const Batch& batch) {
  return {batch.segments, static_cast<std::size_t>(batch.segment_count)};
}

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
inline float silu(float x) { return x * sigmoid(x); }
inline float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// The size is a multiple of 16. Separate sums let the compiler use vectors, and lose less to rounding.
inline float dot(ConstValues a, ConstValues b) {
  constexpr std::size_t kLanes = 16;
  float sums[kLanes] = {};
  for (std::size_t i = 0; i < a.size(); i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::accumulate(sums, sums + kLanes, 0.0F);
}

inline void scale(Values values, float factor) {
  for (float& value : values) value *= factor;
}

/// sum += factor * values.
inline void add_scaled(Values sum, float factor, ConstValues values) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * values[i];
}

/// out = rms(values) * weight. `out` may be `values`.
inline void rms_norm(ConstValues values, const float* weight, float epsilon, Values out) {
  const float factor = 1 / std::sqrt(dot(values, values) / static_cast<float>(values.size()) + epsilon);
  for (std::size_t i = 0; i < values.size(); ++i) out[i] = values[i] * factor * weight[i];
}

/// `rotary` holds cosines, then sines.
inline void rope(Values values, ConstValues rotary) {
  const std::size_t half = rotary.size() / 2;
  for (std::size_t i = 0; i < half; ++i) {
    const float x = values[i];
    const float y = values[half + i];
    values[i] = x * rotary[i] - y * rotary[half + i];
    values[half + i] = x * rotary[half + i] + y * rotary[i];
  }
}

inline void softmax(Values values) {
  const float highest = *std::ranges::max_element(values);
  for (float& value : values) value = std::exp(value - highest);
  scale(values, static_cast<float>(1 / std::accumulate(values.begin(), values.end(), 0.0)));
}

/// Sorts higher scores first and ties by index. NaN comes last, which keeps the ordering strict.
inline std::pair<float, int> rank_of(ConstValues scores, int index) {
  return {std::isnan(scores[index]) ? INFINITY : -scores[index], index};
}

/// Fills `best` with the indices that rank first, in no order.
inline void highest_scoring(ConstValues scores, std::span<int> best) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::nth_element(order, order.begin() + std::ssize(best), {}, [&](int i) { return rank_of(scores, i); });
  std::copy_n(order.begin(), best.size(), best.begin());
}

/// A segment's rows, continued backwards by the `kept` rows that its state remembers.
class History {
 public:
  History(const float* remembered, int kept, const float* rows, int width)
      : remembered_(remembered), kept_(kept), rows_(rows), width_(width) {}

  /// `token` counts from the segment's first row, and is at least -kept.
  ConstValues operator[](int token) const {
    return token < 0 ? row_of(remembered_, kept_ + token, width_) : row_of(rows_, token, width_);
  }

  /// Stores what is to be remembered after `tokens` rows.
  void save(int tokens, float* remembered) const {
    for (int i = 0; i < kept_; ++i)
      std::ranges::copy((*this)[tokens - kept_ + i], row_of(remembered, i, width_).begin());
  }

  /// out = silu(causal convolution at `token`). `taps` is [width, tap_count]; the last tap meets the token itself.
  void convolve(int token, const float* taps, int tap_count, int dilation, Values out) const {
    std::ranges::fill(out, 0.0F);
    for (int tap = 0; tap < tap_count; ++tap) {
      const ConstValues input = (*this)[token - (tap_count - 1 - tap) * dilation];
      for (int i = 0; i < width_; ++i) out[i] += taps[i * tap_count + tap] * input[i];
    }
    for (float& value : out) value = silu(value);
  }

 private:
  const float* remembered_;
  int kept_;
  const float* rows_;
  int width_;
};

inline const float* state_before(const Segment& segment, std::size_t offset) {
  return reinterpret_cast<const float*>(segment.state_in + offset);
}

inline float* state_after(const Segment& segment, std::size_t offset) {
  return reinterpret_cast<float*>(segment.state_out + offset);
}

}  // namespace varve::cpu::reference
