#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 8 * (2a + 1) * sign * grid[index], with an 8-bit index for each 8 and a 4-bit a for each group.
/// Fields: for each group, a word of indices, and its signs under a; d.
struct IQ2_XXS : Format<WeightType::IQ2_XXS, -43, 43> {
  static constexpr int kCodebookWords = 256;

  template <class L>
  struct Raw {
    Word<L> indices, signs, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    raw.indices = block.word(8 * group);
    raw.signs = block.word(8 * group + 4);
    raw.d = block.half_word(64);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* codebook) {
    Word<L> indices[4];
    VARVE_UNROLL
    for (int l = 0; l < 4; ++l) indices[l] = bits(raw.indices, 8 * l, 8);
    Group<L> out = iq2_weights<L>(indices, with_parity(raw.signs), codebook);
    out.set_scale(odd_scale<L>(raw.signs >> 28, L::from_half(raw.d) * 0.125f));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      const uint32_t signs = in.word(6 + 8 * g);
      out.set_word(8 * g, in.word(2 + 8 * g));
      out.set_word(8 * g + 4, kIq2Signs(signs, 7) | (signs & 0xf0000000u));
    }
    out.set_half_word(64, in.half_word(0));
  }
};

}  // namespace varve::quant
