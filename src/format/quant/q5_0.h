#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * (code - 16). Fields: a 4-bit and a 1-bit plane; d.
struct Q5_0 : TopAlignedFormat<WeightType::Q5_0, 5> {
  template <class L>
  struct Raw {
    Word<L> low[4], high[1], d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.low);
    load_words(block, 16, raw.high);
    raw.d = block.half_word(20);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.low, i, 3) | plane_codes(raw.high, i, 7);
    out.set_scale(L::from_half(raw.d) * kUnit);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_plane<4>(out, 0, in_nibbles(in, 6));
    pack_plane<1>(out, 16, flipped(in_bits(in.word(2)), 1));
    out.set_half_word(20, in.half_word(0));
  }
};

}  // namespace varve::quant
