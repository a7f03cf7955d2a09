#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 4 * (2a + 1) * sign * grid[index], with an 8-bit index for each 4 and a 4-bit a for each group.
/// Fields: for each group, two words of indices, and its signs under a; d.
struct IQ3_XXS : Format<WeightType::IQ3_XXS, -62, 62> {
  static constexpr int kCodebookWords = 256;

  template <class L>
  struct Raw {
    Word<L> indices[2], signs, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 12 * group, raw.indices);
    raw.signs = block.word(12 * group + 8);
    raw.d = block.half_word(96);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* codebook) {
    Word<L> indices[8];
    VARVE_UNROLL
    for (int i = 0; i < 8; ++i) indices[i] = bits(raw.indices[i / 4], 8 * (i % 4), 8);
    Group<L> out = iq3_weights<L>(indices, with_parity(raw.signs), codebook);
    out.set_scale(odd_scale<L>(raw.signs >> 28, L::from_half(raw.d) * 0.25f));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      const uint32_t signs = in.word(66 + 4 * g);
      out.set_word(12 * g, in.word(2 + 8 * g));
      out.set_word(12 * g + 4, in.word(6 + 8 * g));
      out.set_word(12 * g + 8, kIq3Signs(signs, 7) | (signs & 0xf0000000u));
    }
    out.set_half_word(96, in.half_word(0));
  }
};

}  // namespace varve::quant
