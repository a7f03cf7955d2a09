#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 8 * (2a + 1) * (8 * grid[index] + sign), with an 11-bit index for each 8, and a sign and a 3-bit a for each
/// group. Fields: for each group the indices' low bytes; for each group a half word of their tops, a and the sign; d.
struct IQ1_S : Format<WeightType::IQ1_S, -9, 9> {
  static constexpr int kCodebookWords = 2048;

  template <class L>
  struct Raw {
    Word<L> low, high, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    raw.low = block.word(4 * group);
    raw.high = block.half_word(32 + 2 * group);
    raw.d = block.half_word(48);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* codebook) {
    Group<L> out{};
    const Word<L> signs = (raw.high >> 15) * kOtherSigns;
    VARVE_UNROLL
    for (int l = 0; l < 4; ++l) {
      const Word<L> entry = L::gather(codebook, bits(raw.low, 8 * l, 8) | (bits(raw.high, 3 * l, 3) << 8));
      L::lookup8(entry | signs, kIq1Levels, &out.q[2 * l]);
    }
    out.set_scale(odd_scale<L>(bits(raw.high, 12, 3), L::from_half(raw.d) * 0.125f));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      out.set_word(4 * g, in.word(2 + 4 * g));
      out.set_half_word(32 + 2 * g, in.half_word(34 + 2 * g));
    }
    out.set_half_word(48, in.half_word(0));
  }
};

}  // namespace varve::quant
