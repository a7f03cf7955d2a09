#pragma once

// The first 16 bytes of Q4_K and Q5_K: two halves, and a 6-bit scale and minimum for each group.

#include "format/quant/format.h"

namespace varve::quant {

/// Fields: the two halves; the minima's top four bits; a byte for each group, with the scale and the other two.
template <class L>
struct KScales {
  Word<L> halves, high, low;

  VARVE_INLINE static KScales load(const L& block, int group) {
    return {block.word(0), block.word(4), block.byte(8 + group)};
  }

  VARVE_INLINE void apply(int group, Group<L>& out) const {
    out.set_scale(L::from_half(halves) * L::from_signed(bits(low, 0, 6)));
    out.set_offset(-L::from_half(halves >> 16) * L::from_signed((low >> 6) | (bits(high, 4 * group, 4) << 2)));
  }
};

inline void pack_k_scales(FileBlock in, TileRow out) {
  uint32_t high = 0;
  for (int g = 0; g < 8; ++g) {
    const uint32_t last = in.byte(8 + g);
    const uint32_t scale = g < 4 ? bits(in.byte(4 + g), 0, 6) : bits(last, 0, 4) | in.byte(g) >> 6 << 4;
    const uint32_t minimum = g < 4 ? bits(last, 0, 6) : last >> 4 | in.byte(4 + g) >> 6 << 4;
    out.set_byte(8 + g, scale | minimum << 6);
    high |= minimum >> 2 << (4 * g);
  }
  out.set_word(0, in.word(0));
  out.set_word(4, high);
}

}  // namespace varve::quant
