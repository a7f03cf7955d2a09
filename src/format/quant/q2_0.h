#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * (code - 1), kept as -d * (1 - code) because 1 - code fits two signed bits.
/// Fields: a 2-bit plane for each group; d.
struct Q2_0 : TopAlignedFormat<WeightType::Q2_0, 2> {
  template <class L>
  struct Raw {
    Word<L> codes[2], d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 8 * group, raw.codes);
    raw.d = block.half_word(16);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.codes, i, 6);
    out.set_scale(L::from_half(raw.d) * -kUnit);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int k = 0; k < 4; ++k) {
      // A file has four consecutive codes in a byte: transpose the 4 by 4 of them.
      uint32_t codes = in.word(2 + 4 * k) ^ 0x55555555u;
      const uint32_t singles = (codes ^ codes >> 6) & 0x00cc00ccu;
      codes ^= singles ^ singles << 6;
      const uint32_t pairs = (codes ^ codes >> 12) & 0x0000f0f0u;
      out.set_word(4 * k, codes ^ pairs ^ pairs << 12);
    }
    out.set_half_word(16, in.half_word(0));
  }
};

}  // namespace varve::quant
