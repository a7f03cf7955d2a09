#pragma once

#include "base/half.h"
#include "cpu/simd/kernels.h"
#include "ops/delta_net.h"

namespace varve::cpu {

/// Plain loops, for the compiler to vectorise. L only keeps one instruction set's build apart from another's.
template <class L>
struct VectorKernels {
  /// Within two units of the last place, for results that are normal numbers; it saturates beyond them.
  static float exponential(float x) {
    constexpr float kRounder = 0x1.8p23f;  // leaves the nearest integer in the low bits of a sum
    x = x < -87.0f ? -87.0f : x;
    x = x > 88.0f ? 88.0f : x;
    const float rounded = x * 1.44269504f + kRounder;
    const float n = rounded - kRounder;
    const float r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // x - n ln 2
    const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    return (1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * tail)))) * float_from_bits((bits_of(rounded) + 127) << 23);
  }

  static float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

  static float sum_of_squares(const float* values, int count) {
    constexpr int kSums = 32;
    float sums[kSums] = {};
    for (int i = 0; i < count; i += kSums) {
#pragma GCC unroll 1
      for (int j = 0; j < kSums; ++j) sums[j] += values[i + j] * values[i + j];
    }
    float total = 0;
    for (const float sum : sums) total += sum;
    return total;
  }

  static void add_scaled(float* __restrict sum, float factor, const float* values, int count) {
    for (int i = 0; i < count; ++i) sum[i] += factor * values[i];
  }

  static void multiply(float factor, const float* values, const float* weights, int count, float* __restrict out) {
    for (int i = 0; i < count; ++i) out[i] = factor * values[i] * weights[i];
  }

  [[gnu::flatten]] static void add_gated(float* __restrict sum, float factor, const float* gates, const float* values,
                                         int count) {
    for (int i = 0; i < count; ++i) sum[i] += factor * sigmoid(gates[i]) * values[i];
  }

  [[gnu::flatten]] static void swiglu(const float* gates, const float* values, int count, float* __restrict out) {
    for (int i = 0; i < count; ++i) out[i] = gates[i] * sigmoid(gates[i]) * values[i];
  }

  [[gnu::flatten]] static void convolve(const float* const* inputs, const float* taps, int count,
                                        float* __restrict out) {
    for (int i = 0; i < count; ++i) {
      float sum = 0;
      for (int tap = 0; tap < kConvolutionTaps; ++tap) sum += taps[i * kConvolutionTaps + tap] * inputs[tap][i];
      out[i] = sum * sigmoid(sum);
    }
  }

  /// The columns of S do not mix, so it is taken in strips whose sums fit in registers.
  static void delta_step(const DeltaStep& arguments) {
    using Floats = typename L::Floats;
    constexpr int kWidth = sizeof(Floats) / sizeof(float);
    constexpr int kVectors = L::kFloatSums / 2;
    const DeltaStep step = arguments;
    const auto load = [](const float* from) {
      Floats vector;
      __builtin_memcpy(&vector, from, sizeof(vector));
      return vector;
    };
    const auto store = [](float* to, Floats vector) { __builtin_memcpy(to, &vector, sizeof(vector)); };

    for (int strip = 0; strip < kDeltaHeadSize; strip += kVectors * kWidth) {
      Floats delta[kVectors] = {};
      for (int i = 0; i < kDeltaHeadSize; ++i) {
        const float* row = step.state_in + i * kDeltaHeadSize + strip;
        for (int v = 0; v < kVectors; ++v) delta[v] += step.key[i] * load(row + v * kWidth);
      }
      for (int v = 0; v < kVectors; ++v)
        delta[v] = step.beta * (load(step.value + strip + v * kWidth) - step.decay * delta[v]);

      Floats out[kVectors] = {};
      for (int i = 0; i < kDeltaHeadSize; ++i) {
        const float key = step.key[i];
        const float query = step.query[i];
        for (int v = 0; v < kVectors; ++v) {
          const int at = i * kDeltaHeadSize + strip + v * kWidth;
          const Floats state = step.decay * load(step.state_in + at) + key * delta[v];
          store(step.state_out + at, state);
          out[v] += query * state;
        }
      }
      for (int v = 0; v < kVectors; ++v) store(step.out + strip + v * kWidth, out[v]);
    }
  }
};

}  // namespace varve::cpu
