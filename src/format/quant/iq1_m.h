#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 8 * (2a + 1) * (8 * grid[index] + sign), with an 11-bit index and a sign for each 8 and a 3-bit a for each
/// 16. Fields: for each group the indices' low bytes; for each group a half word of nibbles, the sign over the index's
/// top; two words, each of eight a under a byte of d.
struct IQ1_M : Format<WeightType::IQ1_M, -9, 9> {
  static constexpr bool kScalePer16 = true;
  static constexpr int kCodebookWords = 2048;

  template <class L>
  struct Raw {
    Word<L> low, high, own_scales, other_scales;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    raw.low = block.word(4 * group);
    raw.high = block.half_word(32 + 2 * group);
    raw.own_scales = block.word(48 + (group & 4));
    raw.other_scales = block.word(52 - (group & 4));
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* codebook) {
    Group<L> out{};
    VARVE_UNROLL
    for (int l = 0; l < 4; ++l) {
      const Word<L> entry = L::gather(codebook, bits(raw.low, 8 * l, 8) | (bits(raw.high, 4 * l, 3) << 8));
      L::lookup8(entry | (bits(raw.high, 4 * l + 3, 1) * kOtherSigns), kIq1Levels, &out.q[2 * l]);
    }
    const int own_shift = 2 * (group & 4);
    const Word<L> d = (raw.own_scales >> 24 << own_shift) | (raw.other_scales >> 24 << (8 - own_shift));
    const Word<L> scales = raw.own_scales >> (6 * (group & 3));
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) out.scale[h] = odd_scale<L>(bits(scales, 3 * h, 3), L::from_half(d) * 0.125f);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      out.set_word(4 * g, in.word(4 * g));
      out.set_half_word(32 + 2 * g, in.half_word(32 + 2 * g));
    }
    for (int offset = 48; offset < kBlockBytes; offset += 4) {
      const uint32_t word = in.word(offset);
      out.set_word(offset,
                   bits(word, 0, 12) | bits(word, 16, 12) << 12 | bits(word, 12, 4) << 24 | (word & 0xf0000000u));
    }
  }
};

}  // namespace varve::quant
