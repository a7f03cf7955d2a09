#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 8 * (2a + 1) * sign * grid[index], with a 9-bit index for each 8 and a 4-bit a for each 16.
/// Fields: for each group, a word of indices end to end, and its signs under the rest of the last index; a byte of two
/// a for each group; d.
struct IQ2_XS : Format<WeightType::IQ2_XS, -43, 43> {
  static constexpr bool kScalePer16 = true;
  static constexpr int kCodebookWords = 512;

  template <class L>
  struct Raw {
    Word<L> indices, signs, scales, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    raw.indices = block.word(8 * group);
    raw.signs = block.word(8 * group + 4);
    raw.scales = block.byte(64 + group);
    raw.d = block.half_word(72);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* codebook) {
    const Word<L> indices[4] = {bits(raw.indices, 0, 9), bits(raw.indices, 9, 9), bits(raw.indices, 18, 9),
                                (raw.indices >> 27) | (raw.signs >> 28 << 5)};
    Group<L> out = iq2_weights<L>(indices, with_parity(raw.signs), codebook);
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) out.scale[h] = odd_scale<L>(bits(raw.scales, 4 * h, 4), L::from_half(raw.d) * 0.125f);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      uint64_t indices = 0;
      uint32_t signs = 0;
      for (int l = 0; l < 4; ++l) {
        const uint32_t both = in.half_word(2 + 8 * g + 2 * l);
        indices |= uint64_t{bits(both, 0, 9)} << (9 * l);
        signs |= both >> 9 << (7 * l);
      }
      out.set_word(8 * g, static_cast<uint32_t>(indices));
      out.set_word(8 * g + 4, kIq2Signs(signs, 7) | static_cast<uint32_t>(indices >> 32 << 28));
      out.set_byte(64 + g, in.byte(66 + g));
    }
    out.set_half_word(72, in.half_word(0));
  }
};

}  // namespace varve::quant
