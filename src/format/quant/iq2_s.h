#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d / 8 * (2a + 1) * sign * grid[index], with a 10-bit index for each 8 and a 4-bit a for each 16.
/// Fields: for each group, a word of indices end to end, and its signs; for each group a half word with the rest of the
/// last index and two a; d.
struct IQ2_S : Format<WeightType::IQ2_S, -43, 43> {
  static constexpr bool kScalePer16 = true;
  static constexpr int kCodebookWords = 1024;

  template <class L>
  struct Raw {
    Word<L> indices, signs, rest, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    raw.indices = block.word(8 * group);
    raw.signs = block.word(8 * group + 4);
    raw.rest = block.half_word(64 + 2 * group);
    raw.d = block.half_word(80);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* codebook) {
    const Word<L> indices[4] = {bits(raw.indices, 0, 10), bits(raw.indices, 10, 10), bits(raw.indices, 20, 10),
                                bits((raw.indices >> 30) | (raw.rest << 2), 0, 10)};
    Group<L> out = iq2_weights<L>(indices, raw.signs, codebook);
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) out.scale[h] = odd_scale<L>(bits(raw.rest, 8 + 4 * h, 4), L::from_half(raw.d) * 0.125f);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      const uint32_t tops = in.byte(66 + g);
      uint64_t run = uint64_t{in.byte(74 + g)} << 40;
      for (int l = 0; l < 4; ++l) run |= uint64_t{in.byte(2 + 4 * g + l) | bits(tops, 2 * l, 2) << 8} << (10 * l);
      out.set_word(8 * g, static_cast<uint32_t>(run));
      out.set_word(8 * g + 4, kIq2Signs(in.word(34 + 4 * g), 8));
      out.set_half_word(64 + 2 * g, static_cast<uint32_t>(run >> 32));
    }
    out.set_half_word(80, in.half_word(0));
  }
};

}  // namespace varve::quant
