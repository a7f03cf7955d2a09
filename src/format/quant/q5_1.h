#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * code + m. Fields: a 4-bit and a 1-bit plane; d and m.
struct Q5_1 : Format<WeightType::Q5_1, 0, 31> {
  static constexpr bool kHasOffset = true;

  template <class L>
  struct Raw {
    Word<L> low[4], high[1], halves;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.low);
    load_words(block, 16, raw.high);
    raw.halves = block.word(20);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.low, i, 0) | plane_codes(raw.high, i, 4);
    out.set_scale(L::from_half(raw.halves));
    out.set_offset(L::from_half(raw.halves >> 16));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_plane<4>(out, 0, in_nibbles(in, 8));
    pack_plane<1>(out, 16, in_bits(in.word(4)));
    out.set_word(20, in.word(0));
  }
};

}  // namespace varve::quant
