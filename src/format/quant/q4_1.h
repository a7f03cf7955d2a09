#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * code + m. Fields: a 4-bit plane; d and m.
struct Q4_1 : Format<WeightType::Q4_1, 0, 15> {
  static constexpr bool kHasOffset = true;

  template <class L>
  struct Raw {
    Word<L> codes[4], halves;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.codes);
    raw.halves = block.word(16);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.codes, i, 0);
    out.set_scale(L::from_half(raw.halves));
    out.set_offset(L::from_half(raw.halves >> 16));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_plane<4>(out, 0, in_nibbles(in, 4));
    out.set_word(16, in.word(0));
  }
};

}  // namespace varve::quant
