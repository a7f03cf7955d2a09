#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * (code - 8). Fields: a 4-bit plane; d.
struct Q4_0 : TopAlignedFormat<WeightType::Q4_0, 4> {
  template <class L>
  struct Raw {
    Word<L> codes[4], d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.codes);
    raw.d = block.half_word(16);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.codes, i, 4);
    out.set_scale(L::from_half(raw.d) * kUnit);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_plane<4>(out, 0, flipped(in_nibbles(in, 2), 8));
    out.set_half_word(16, in.half_word(0));
  }
};

}  // namespace varve::quant
