#pragma once

// The ops of a block drafter (DFlash2), beside those of Device. The notation is that of linear.h and attention.h.
// A block is a few rows that guess the tokens at their own positions together. They attend to each other, and to a cell
// for each of the last positions that the trunk has read.

#include "ops/residual.h"

namespace varve {

inline constexpr int kCellHeadSize = 128;  // rope turns all of it

/// For row i of `out`, the mean over the streams of row `indices[i]` of the residual, as it would be after `pending`.
struct TapResidual {
  Residual residual;  // it does not change
  BlockOutput pending;
  int32_t rows;
  const int32_t* indices;
  float* out;
  int32_t out_stride;  // floats from row to row
};

/// A sequence's cells, as halves: [layers, keys then values, kv_heads, slots, kCellHeadSize]. Position p has the slot
/// p % slots.
struct CellRing {
  int32_t layers;
  int32_t kv_heads;
  int32_t slots;

  // These two count halves.
  VARVE_INLINE constexpr size_t key(int layer, int head, int position) const {
    return ((size_t{2} * layer * kv_heads + head) * slots + position % slots) * kCellHeadSize;
  }
  VARVE_INLINE constexpr size_t value(int layer, int head, int position) const {
    return key(layer, kv_heads + head, position);
  }
  VARVE_INLINE constexpr size_t bytes() const { return sizeof(Half) * key(layers, 0, 0); }
};

struct CellPlace {
  Half* ring;
  int32_t position;
};

/// Stores K = rope(rms(key) * key_norm) and V, of each row in each layer. No two rows have the same slot of one ring.
struct StoreCells {
  CellRing ring;
  int32_t rows;
  float epsilon;
  const CellPlace* places;  // [rows]
  const float* rotary;      // [rows, kCellHeadSize], as in a Batch
  const float* key_norms;   // [layers, kCellHeadSize]
  const float* keys;        // [layers, rows, kv_heads, kCellHeadSize]
  const float* values;      // likewise
};

/// Blocks of equal length, end to end.
struct BlockRows {
  int32_t blocks;
  int32_t length;

  VARVE_INLINE constexpr int all() const { return blocks * length; }
};

/// Of two taps, whose weights change from row to row. With z[-1] = 0 in each block, and G = width / group:
///   conv[r][j] = sum over k of (base[k][j] + shifts[r][k * G + j / group]) * z[r - k][j]
struct Convolution {
  int32_t width;
  int32_t group;        // a multiple of 4
  const float* base;    // [2, width]
  const float* shifts;  // aligned only as a float
  int32_t shift_stride;
  const float* z;  // [rows, width]
};

/// out = conv.
struct Convolve {
  BlockRows rows;
  Convolution convolution;
  float* out;
};

/// Adds conv to the residual, unless its z is null; then out = rms(residual) * weight.
struct ConvolvedRead {
  BlockRows rows;
  Convolution pending;
  float* residual;  // [rows, width]
  float epsilon;
  const float* weight;
  float* out;
};

/// What a block sees of its sequence: the cells of positions [first, end). Its own row r is at position end + r.
struct BlockContext {
  const Half* ring;
  int32_t first;
  int32_t end;
};

/// For head h, and KV head h / (heads / kv_heads):
///   out = softmax(<rope(rms(query) * query_norm), K> / sqrt(kCellHeadSize)) V
/// over all rows of the block, whose K and V are as in StoreCells, and the cells less than `window` positions back.
struct AttendBlocks {
  BlockRows rows;
  CellRing ring;
  int32_t layer;
  int32_t heads;
  int32_t window;
  float epsilon;
  const BlockContext* contexts;  // [blocks]
  const float* rotary;           // [rows, kCellHeadSize]
  const float* query_norm;       // [kCellHeadSize]
  const float* key_norm;
  const float* queries;  // [rows, heads, kCellHeadSize]
  const float* keys;     // [rows, kv_heads, kCellHeadSize]
  const float* values;
  float* out;  // [rows, heads, kCellHeadSize]

  /// Of the cells that a block's row sees.
  VARVE_INLINE constexpr int first_seen(const BlockContext& context, int row) const {
    const int in_window = context.end + row + 1 - window;
    return in_window > context.first ? in_window : context.first;
  }
};

inline constexpr int kCandidates = 16;

struct DraftCandidate {
  static constexpr int32_t kNone = -1;

  int32_t token;
  float logit;
};

/// The highest logits of each row, highest first; ties go to the lower id. NaN and -infinity are passed over, and
/// places that are left have kNone.
struct FindCandidates {
  int32_t rows;
  int32_t vocabulary;
  const float* logits;  // [rows, vocabulary], aligned only as a float
  DraftCandidate* out;  // [rows, kCandidates]; may be mapped memory
};

/// They are issued like their device's own.
class BlockDraftOps {
 public:
  virtual ~BlockDraftOps() = default;

  virtual void tap_residual(const TapResidual& op) = 0;
  virtual void store_cells(const StoreCells& op) = 0;
  virtual void convolve(const Convolve& op) = 0;
  virtual void convolved_read(const ConvolvedRead& op) = 0;
  virtual void attend_blocks(const AttendBlocks& op) = 0;
  virtual void find_candidates(const FindCandidates& op) = 0;
};

}  // namespace varve
