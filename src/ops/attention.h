#pragma once

// rope(v) turns the pairs (v[i], v[i + rotary_dims / 2]) by the angles of a row of the batch.

#include "ops/batch.h"

namespace varve {

inline constexpr int kAttentionHeadSize = 256;  // in the Qwen architectures
inline constexpr int kIndexHeadSize = 128;
inline constexpr int kBlockTokens = 4;
inline constexpr int kPageBlocks = kPageTokens / kBlockTokens;

/// With kInt8, each kKvGroup values of a head share a scale, half(their largest magnitude / 127). A value is kept as
/// the nearest code, and read as half(code * scale). Block keys stay halves.
enum class KvType : int32_t { kF32, kF16, kInt8 };

inline constexpr int kKvGroup = 32;
/// Values are held to this before they become codes, so that none is read as infinity.
inline constexpr float kLargestInt8Kv = 65000;

/// One attention layer's part of a page: keys [kv_heads, kPageTokens, head_size], values likewise, and, if the layer
/// has an indexer, block keys [kPageBlocks, 128]. A head's codes are followed by its scales,
/// [kPageBlocks, head_size / kKvGroup, kBlockTokens].
struct KvLayout {
  size_t offset;
  KvType type;
  int32_t kv_heads;
  int32_t head_size = kAttentionHeadSize;  // 64, 128 or 256

  VARVE_INLINE constexpr size_t element_bytes() const { return type == KvType::kInt8 ? 1 : float_bytes(); }
  VARVE_INLINE constexpr size_t float_bytes() const { return type == KvType::kF32 ? 4 : 2; }

  // These three count from the start of a head, for a token of the page.
  VARVE_INLINE constexpr size_t entry(int token) const { return element_bytes() * head_size * token; }
  VARVE_INLINE constexpr size_t scale(int token, int group) const {
    const int groups = head_size / kKvGroup;
    return entry(kPageTokens) +
           sizeof(Half) * ((token / kBlockTokens * groups + group) * kBlockTokens + token % kBlockTokens);
  }
  VARVE_INLINE constexpr size_t head_bytes() const {
    return type == KvType::kInt8 ? scale(kPageTokens, 0) : entry(kPageTokens);
  }

  VARVE_INLINE constexpr size_t keys(int head) const { return offset + head * head_bytes(); }
  VARVE_INLINE constexpr size_t values(int head) const { return keys(kv_heads + head); }
  VARVE_INLINE constexpr size_t block_keys() const { return keys(2 * kv_heads); }
  VARVE_INLINE constexpr size_t end(bool indexed) const {
    return block_keys() + (indexed ? float_bytes() * kPageBlocks * kIndexHeadSize : 0);
  }
};

/// The indexer. It stores the key of each block of four tokens that the batch completes,
///   key_b = rope(rms(mean of the block's raw keys) * key_norm)        with the angles of the block's first token,
/// and picks for the token at index p, among the (p + 1) / 4 whole blocks, the `budget` with the highest
///   score_b = sum over heads of max(0, <rope(rms(query_head) * query_norm), key_b>).
/// Ties go to the lower block. Its state is the last three tokens, oldest first, each as a raw key and a rotary row.
struct SelectBlocks {
  Batch batch;
  KvLayout kv;
  int32_t heads;
  int32_t budget;
  float epsilon;
  size_t state_offset;
  const float* query_norm;  // [128]
  const float* key_norm;    // [128]
  const float* queries;     // [rows, heads, 128]
  const float* raw_keys;    // [rows, 128]
  int32_t* blocks;          // [rows, budget], ascending, padded with -1; null to pick none

  VARVE_INLINE constexpr size_t state_bytes() const {
    return sizeof(float) * (kBlockTokens - 1) * (kIndexHeadSize + batch.rotary_dims);
  }
};

/// Attention. It stores K = rope(rms(key) * key_norm) and V for every row; then, for head h and
/// KV head h / (heads / kv_heads):
///   out = softmax(<rope(rms(query) * query_norm), K_j> / sqrt(head_size)) V * sigmoid(gate)
/// A null norm leaves out both rms and its weights.
/// The token at index p reads its `blocks` and the tail [(p + 1) / 4 * 4, p], or all of [0, p] if `blocks` is null.
struct Attend {
  Batch batch;
  KvLayout kv;
  int32_t heads;
  int32_t budget;
  float epsilon;
  const float* query_norm;     // [head_size]
  const float* key_norm;       // [head_size]
  const float* queries_gates;  // [rows, heads, 2, head_size], or queries alone if not `gated`
  const float* keys;           // [rows, kv_heads, head_size]
  const float* values;         // [rows, kv_heads, head_size]
  const int32_t* blocks;       // [rows, budget]
  float* out;                  // [rows, heads, head_size]; null to store K and V and no more
  bool gated = true;

  /// The floats that each head has in `queries_gates`.
  VARVE_INLINE constexpr int query_stride() const { return gated ? 2 * kv.head_size : kv.head_size; }
};

}  // namespace varve
