#pragma once

#include "format/quant/nibbles.h"

namespace varve::quant {

/// w = d * (a - 32) * table[code], with a 6-bit a for each group.
/// Fields: d and the top two bits of every a; their low four bits; four words of codes for each group.
struct IQ4_XS : Format<WeightType::IQ4_XS, -127, 113> {
  template <class L>
  struct Raw {
    Word<L> codes[4], d_and_high, low;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 8 + 16 * group, raw.codes);
    raw.d_and_high = block.word(0);
    raw.low = block.word(4);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* /*codebook*/) {
    Group<L> out = look_up_nibbles<L>(raw.codes, kIq4Low, kIq4High);
    const Word<L> a = bits(raw.low, 4 * group, 4) | (bits(raw.d_and_high, 16 + 2 * group, 2) << 4);
    out.set_scale(L::from_half(raw.d_and_high) * L::from_signed(a - 32u));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    out.set_word(0, in.word(0));
    out.set_word(4, in.word(4));
    for (int g = 0; g < kBlockGroups; ++g) pack_nibbles(in, 8 + 16 * g, out, 8 + 16 * g);
  }
};

}  // namespace varve::quant
