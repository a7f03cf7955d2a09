#pragma once

// A query or key on its way through its norm and rotation, in a warp's registers.

#include "gpu/primitives.h"

namespace varve::gpu {

/// 1 / sqrt(kSize).
template <int kSize>
inline constexpr float kScoreScale = kSize == 64    ? 0.125f
                                     : kSize == 128 ? 0.0883883476f
                                                    : 0.0625f;

/// A warp holds a head in fours of neighbouring values: lane l has those at 4 l, 4 l + kWarpValues and so on.
/// Of a head shorter than that, the lanes past its end hold copies, which they do not store.
inline constexpr int kWarpValues = 4 * kWarpLanes;

template <int kSize>
struct HeadLanes {
  static constexpr bool kShort = kSize < kWarpValues;
  static constexpr int kParts = kShort ? 1 : kSize / kWarpValues;

  VARVE_DEVICE static int index(int part) {
    return kShort ? 4 * lane_index() % kSize : part * kWarpValues + 4 * lane_index();
  }
  VARVE_DEVICE static bool stores() { return !kShort || 4 * lane_index() < kSize; }
};

struct alignas(16) FourFloats {
  float v[4];
};

VARVE_DEVICE FourFloats load_floats(const float* values) { return *reinterpret_cast<const FourFloats*>(values); }

VARVE_DEVICE void store_as_halves(Half* to, const FourFloats& four) {
  *reinterpret_cast<Words2*>(to) = {pack_halves(four.v[0], four.v[1]), pack_halves(four.v[2], four.v[3])};
}

/// Reads a head that lies in memory as it is.
struct PlainHead {
  const float* values;
  VARVE_DEVICE FourFloats operator()(int index) const { return load_floats(values + index); }
};

/// rope(rms(head) * norm), or just rope(head), held by a warp. The division by the root mean square waits until the
/// head is stored, so that no load depends on a sum.
template <int kSize, bool kNormalised = true>
class RotatedHead {
 public:
  /// `read(i)` is the four at index i of the head.
  template <class Read>
  VARVE_DEVICE void load(const Read& read, const float* norm, const float* rotary, int rotary_dims) {
    const int half = rotary_dims / 2;
    squares_ = 0.0f;
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const int index = Lanes::index(part);
      const FourFloats raw = read(index);
      const FourFloats weight = weight_at(norm, index);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        squares_ += raw.v[i] * raw.v[i];
        parts_[part].v[i] = raw.v[i] * weight.v[i];
      }
    }

    // Lanes past the rotated part load something harmless: a branch would delay the loads of the others.
    const int index = Lanes::index(0);
    const bool turns = index < rotary_dims;
    const bool leads = index < half;
    const int angle = leads ? index : turns ? index - half : 0;
    const int partner = leads ? index + half : angle;
    const FourFloats raw = read(partner);
    const FourFloats weight = weight_at(norm, partner);
    const FourFloats cosine = load_floats(rotary + angle);
    const FourFloats sine = load_floats(rotary + half + angle);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float across = raw.v[i] * weight.v[i] * (leads ? -sine.v[i] : sine.v[i]);
      parts_[0].v[i] = turns ? parts_[0].v[i] * cosine.v[i] + across : parts_[0].v[i];
    }
  }

  /// Calls `write(part, four)` for each of this lane's fours.
  template <class Write>
  VARVE_DEVICE void finish(float epsilon, float scale, const Write& write) const {
    const float mean_square = warp_sum(squares_) * (1.0f / (kParts * kWarpValues));
    const float factor = kNormalised ? scale * inverse_square_root(mean_square + epsilon) : scale;
    VARVE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const float* v = parts_[part].v;
      write(part, FourFloats{v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor});
    }
  }

  VARVE_DEVICE void store(Half* to, float epsilon, float scale = 1.0f) const {
    finish(epsilon, scale, [&](int part, const FourFloats& four) {
      if (Lanes::stores()) store_as_halves(to + Lanes::index(part), four);
    });
  }

 private:
  using Lanes = HeadLanes<kSize>;
  static constexpr int kParts = Lanes::kParts;

  VARVE_DEVICE static FourFloats weight_at(const float* norm, int index) {
    return kNormalised ? load_floats(norm + index) : FourFloats{1.0f, 1.0f, 1.0f, 1.0f};
  }

  FourFloats parts_[kParts];
  float squares_;
};

}  // namespace varve::gpu
