#pragma once

#include "format/quant/format.h"

namespace varve::quant {

/// w = d * code. Fields: eight words of signed codes; d.
struct Q8_0 : Format<WeightType::Q8_0, -128, 127> {
  template <class L>
  struct Raw {
    Word<L> codes[kGroupWords], d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.codes);
    raw.d = block.half_word(32);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = raw.codes[i];
    out.set_scale(L::from_half(raw.d));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int i = 0; i < kGroupWords; ++i) out.set_word(4 * i, in.word(2 + 4 * i));
    out.set_half_word(32, in.half_word(0));
  }
};

}  // namespace varve::quant
