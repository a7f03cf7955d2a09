#pragma once

#include "format/quant/nibbles.h"

namespace varve::quant {

/// w = d * table[code]. Fields: four words of codes; d.
struct IQ4_NL : Format<WeightType::IQ4_NL, -127, 113> {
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
    Group<L> out = look_up_nibbles<L>(raw.codes, kIq4Low, kIq4High);
    out.set_scale(L::from_half(raw.d));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_nibbles(in, 2, out, 0);
    out.set_half_word(16, in.half_word(0));
  }
};

}  // namespace varve::quant
