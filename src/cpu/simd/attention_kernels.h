#pragma once

// The inner loops of the indexer and of attention, built once for each instruction set as build.h describes.

#include "base/portable.h"

namespace varve::cpu {

/// Queries are taken this many at a time, so that a key is converted once for all of them.
inline constexpr int kQueryBundle = 4;
/// Keys and values are taken in parts of up to this many.
inline constexpr int kPartEntries = 128;

/// A query's scores, or its weights, for one part.
struct alignas(64) PartScores {
  float values[kPartEntries];
};

struct PartSoftmax {
  float highest;
  float sum;
};

/// `queries` is a multiple of kQueryBundle, a head's `size` a multiple of 32, and `count` from 1 to kPartEntries.
struct AttentionKernels {
  /// scores[i][j] = <heads[i], keys[j]>.
  void (*score)(const float* heads, int queries, int size, const Half* const* keys, int count, PartScores* scores);
  /// scores[j] = exp(scores[j] - highest).
  PartSoftmax (*exponentiate)(PartScores& scores, int count);
  /// sums[i] += sum over j of weights[i][j] * values[j].
  void (*mix)(const PartScores* weights, int queries, int size, const Half* const* values, int count, float* sums);
  /// out[i] = codes[i] * scale, for a multiple of 32.
  void (*decode)(const int8_t* codes, int count, float scale, Half* out);
};

extern const AttentionKernels kPortableAttention;
extern const AttentionKernels kAvx2Attention;
extern const AttentionKernels kAvx512Attention;

}  // namespace varve::cpu
