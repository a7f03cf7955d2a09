#pragma once

#include "cpu/simd/attention_kernels.h"
#include "cpu/simd/vector_kernels.h"

namespace varve::cpu {

/// L has a vector type `Floats`, `widen` to load one from halves or codes, `narrow` to store one as halves, and
/// `total` to add up its lanes. Both products keep kQueryBundle x 2 sums in registers.
template <class L>
struct AttentionLoops {
  using Floats = typename L::Floats;
  static constexpr int kWidth = sizeof(Floats) / sizeof(float);

  static Floats load(const float* from) {
    Floats vector;
    __builtin_memcpy(&vector, from, sizeof(vector));
    return vector;
  }

  static void store(float* to, Floats vector) { __builtin_memcpy(to, &vector, sizeof(vector)); }

  /// Selected entries are scattered, which defeats the processor's own prefetching.
  static void prefetch(const Half* const* entries, int begin, int end, int size) {
    constexpr int kLineHalves = 32;
    for (int j = begin; j < end; ++j) {
      for (int d = 0; d < size; d += kLineHalves) __builtin_prefetch(entries[j] + d);
    }
  }

  static int at_most(int value, int limit) { return value < limit ? value : limit; }

  [[gnu::flatten]] static void score(const float* heads, int queries, int size, const Half* const* keys, int count,
                                     PartScores* scores) {
    constexpr int kAhead = 4;
    for (int j = 0; j < count; j += 2) {
      prefetch(keys, j + kAhead, at_most(j + kAhead + 2, count), size);
      const int pair[2] = {j, at_most(j + 1, count - 1)};
      for (int first = 0; first < queries; first += kQueryBundle) {
        Floats sums[kQueryBundle][2] = {};
        for (int d = 0; d < size; d += kWidth) {
          const Floats key[2] = {L::widen(keys[pair[0]] + d), L::widen(keys[pair[1]] + d)};
          for (int i = 0; i < kQueryBundle; ++i) {
            const Floats query = load(heads + (first + i) * size + d);
            for (int k = 0; k < 2; ++k) sums[i][k] += query * key[k];
          }
        }
        for (int i = 0; i < kQueryBundle; ++i) {
          for (int k = 0; k < 2; ++k) scores[first + i].values[pair[k]] = L::total(sums[i][k]);
        }
      }
    }
  }

  [[gnu::flatten]] static PartSoftmax exponentiate(PartScores& scores, int count) {
    // Padding makes the loops whole vectors long; its weights are too small to change a sum.
    for (int j = count; j < kPartEntries; ++j) scores.values[j] = -__builtin_inff();
    Floats peaks = load(scores.values);
    for (int j = kWidth; j < kPartEntries; j += kWidth) {
      const Floats next = load(scores.values + j);
      peaks = next > peaks ? next : peaks;
    }
    float highest = peaks[0];
    for (int lane = 1; lane < kWidth; ++lane) highest = peaks[lane] > highest ? peaks[lane] : highest;

    for (float& score : scores.values) score = VectorKernels<L>::exponential(score - highest);
    Floats sums = {};
    for (int j = 0; j < kPartEntries; j += kWidth) sums += load(scores.values + j);
    return {highest, L::total(sums)};
  }

  [[gnu::flatten]] static void mix(const PartScores* weights, int queries, int size, const Half* const* values,
                                   int count, float* sums) {
    constexpr int kChunk = 16;  // values that stay in the first-level cache, with the next as many
    for (int begin = 0; begin < count; begin += kChunk) {
      const int end = at_most(begin + kChunk, count);
      prefetch(values, end, at_most(end + kChunk, count), size);
      for (int first = 0; first < queries; first += kQueryBundle) {
        for (int d = 0; d < size; d += 2 * kWidth) {
          mix_strip(weights + first, size, values, begin, end, d, sums + first * size + d);
        }
      }
    }
  }

  static void mix_strip(const PartScores* weights, int size, const Half* const* values, int begin, int end, int d,
                        float* out) {
    Floats sums[kQueryBundle][2];
    for (int i = 0; i < kQueryBundle; ++i) {
      for (int k = 0; k < 2; ++k) sums[i][k] = load(out + i * size + k * kWidth);
    }
    for (int j = begin; j < end; ++j) {
      const Floats value[2] = {L::widen(values[j] + d), L::widen(values[j] + d + kWidth)};
      for (int i = 0; i < kQueryBundle; ++i) {
        for (int k = 0; k < 2; ++k) sums[i][k] += weights[i].values[j] * value[k];
      }
    }
    for (int i = 0; i < kQueryBundle; ++i) {
      for (int k = 0; k < 2; ++k) store(out + i * size + k * kWidth, sums[i][k]);
    }
  }

  [[gnu::flatten]] static void decode(const int8_t* codes, int count, float scale, Half* out) {
    for (int i = 0; i < count; i += kWidth) L::narrow(L::widen(codes + i) * scale, out + i);
  }

  static consteval AttentionKernels build() { return {score, exponentiate, mix, decode}; }
};

}  // namespace varve::cpu
