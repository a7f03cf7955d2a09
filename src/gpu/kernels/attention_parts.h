#pragma once

// Device code that the indexer and attention share.

#include "gpu/primitives.h"
#include "ops/attention.h"

namespace varve::gpu {

/// Consecutive rows of one segment. Only the host writes what locates them, so that may precede await_previous().
struct TokenRun {
  int first_row;
  int rows;
  int first_position;
  const Segment* segment;
  uint8_t* const* pages;
};

VARVE_DEVICE TokenRun token_run(const Segment* segment, int first_row, int rows) {
  const int position = load_constant(&segment->start) + first_row - load_constant(&segment->first_row);
  return {first_row, rows, position, segment, load_constant(&segment->pages)};
}

VARVE_DEVICE TokenRun single_token(const Batch& batch, int row) {
  return token_run(batch.segments + load_constant(batch.segment_of_row + row), row, 1);
}

/// Run number `index`, when each segment's part of rows [begin, end) is cut into runs of at most `limit`.
/// Past the last run, one without rows.
VARVE_DEVICE TokenRun find_run(const Batch& batch, int begin, int end, int limit, int index) {
  for (const Segment* segment = batch.segments; segment < batch.segments + batch.segment_count; ++segment) {
    const int segment_row = load_constant(&segment->first_row);
    const int first = maximum(begin, segment_row);
    const int rows = maximum(0, minimum(end, segment_row + load_constant(&segment->rows)) - first);
    if (index * limit < rows) return token_run(segment, first + index * limit, minimum(limit, rows - index * limit));
    index -= ceil_div(rows, limit);
  }
  return {};
}

VARVE_DEVICE int whole_blocks(int position) { return (position + 1) / kBlockTokens; }

/// `kv`, with what a kernel knows of it made constant.
template <int kSize>
VARVE_DEVICE KvLayout known_layout(const KvLayout& kv, KvType type) {
  return {kv.offset, type, kv.kv_heads, kSize};
}

/// A warp holds a head as quads, four neighbouring values: lane l has those at 4 l, 4 l + kWarpValues and so on.
/// Of a head shorter than that, the lanes past its end hold copies, which they do not store.
inline constexpr int kWarpValues = 4 * kWarpLanes;

template <int kSize>
struct HeadQuads {
  static constexpr bool kShort = kSize < kWarpValues;
  static constexpr int kParts = kShort ? 1 : kSize / kWarpValues;

  VARVE_DEVICE static int index(int part) {
    return kShort ? 4 * lane_index() % kSize : part * kWarpValues + 4 * lane_index();
  }
  VARVE_DEVICE static bool stores() { return !kShort || 4 * lane_index() < kSize; }
};

struct alignas(16) Quad {
  float v[4];
};

VARVE_DEVICE Quad load_quad(const float* values) { return *reinterpret_cast<const Quad*>(values); }

VARVE_DEVICE void store_as_halves(Half* to, const Quad& quad) {
  *reinterpret_cast<Words2*>(to) = {pack_halves(quad.v[0], quad.v[1]), pack_halves(quad.v[2], quad.v[3])};
}

/// Reads a head that lies in memory as it is.
struct PlainHead {
  const float* values;
  VARVE_DEVICE Quad operator()(int index) const { return load_quad(values + index); }
};

/// rope(rms(head) * norm), or just rope(head), held by a warp. The division by the root mean square waits until the
/// head is stored, so that no load depends on a sum.
template <int kSize, bool kNormalised = true>
class RotatedHead {
 public:
  /// `read(i)` is the quad at index i of the head.
  template <class Read>
  VARVE_DEVICE void load(const Read& read, const float* norm, const float* rotary, int rotary_dims) {
    const int half = rotary_dims / 2;
    squares_ = 0.0f;
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const int index = Quads::index(part);
      const Quad raw = read(index);
      const Quad weight = weight_at(norm, index);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        squares_ += raw.v[i] * raw.v[i];
        quads_[part].v[i] = raw.v[i] * weight.v[i];
      }
    }

    // Lanes past the rotated part load something harmless: a branch would delay the loads of the others.
    const int index = Quads::index(0);
    const bool turns = index < rotary_dims;
    const bool leads = index < half;
    const int angle = leads ? index : turns ? index - half : 0;
    const int partner = leads ? index + half : angle;
    const Quad raw = read(partner);
    const Quad weight = weight_at(norm, partner);
    const Quad cosine = load_quad(rotary + angle);
    const Quad sine = load_quad(rotary + half + angle);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float across = raw.v[i] * weight.v[i] * (leads ? -sine.v[i] : sine.v[i]);
      quads_[0].v[i] = turns ? quads_[0].v[i] * cosine.v[i] + across : quads_[0].v[i];
    }
  }

  /// Calls `write(part, quad)` for each of this lane's quads.
  template <class Write>
  VARVE_DEVICE void finish(float epsilon, float scale, const Write& write) const {
    const float mean_square = warp_sum(squares_) * (1.0f / (kParts * kWarpValues));
    const float factor = kNormalised ? scale * inverse_square_root(mean_square + epsilon) : scale;
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const float* v = quads_[part].v;
      write(part, Quad{v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor});
    }
  }

  VARVE_DEVICE void store(Half* to, float epsilon, float scale = 1.0f) const {
    finish(epsilon, scale, [&](int part, const Quad& quad) {
      if (Quads::stores()) store_as_halves(to + Quads::index(part), quad);
    });
  }

 private:
  using Quads = HeadQuads<kSize>;
  static constexpr int kParts = Quads::kParts;

  VARVE_DEVICE static Quad weight_at(const float* norm, int index) {
    return kNormalised ? load_quad(norm + index) : Quad{1.0f, 1.0f, 1.0f, 1.0f};
  }

  Quad quads_[kParts];
  float squares_;
};

}  // namespace varve::gpu
