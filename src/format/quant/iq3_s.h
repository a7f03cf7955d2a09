#pragma once

#include "format/quant/grids.h"

namespace varve::quant {

/// w = d * (2a + 1) * sign * grid[index], with a 9-bit index for each 4 and a 4-bit a for each group.
/// Fields: for each group, two words that hold seven indices end to end and the top bit of the last, and its signs;
/// every a; for each group the low byte of the last index; d.
struct IQ3_S : Format<WeightType::IQ3_S, -15, 15> {
  static constexpr int kCodebookWords = 512;

  template <class L>
  struct Raw {
    Word<L> indices[2], signs, scales, last, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 12 * group, raw.indices);
    raw.signs = block.word(12 * group + 8);
    raw.scales = block.word(96);
    raw.last = block.byte(100 + group);
    raw.d = block.half_word(108);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* codebook) {
    const Word<L> low = raw.indices[0];
    const Word<L> high = raw.indices[1];
    const Word<L> indices[8] = {
        bits(low, 0, 9),  bits(low, 9, 9),   bits(low, 18, 9),  bits((low >> 27) | (high << 5), 0, 9),
        bits(high, 4, 9), bits(high, 13, 9), bits(high, 22, 9), (high >> 31 << 8) | raw.last};
    Group<L> out = iq3_weights<L>(indices, raw.signs, codebook);
    out.set_scale(odd_scale<L>(bits(raw.scales, 4 * group, 4), L::from_half(raw.d)));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      const uint32_t tops = in.byte(66 + g);
      uint64_t indices = uint64_t{tops} >> 7 << 63;
      for (int i = 0; i < 7; ++i) indices |= uint64_t{in.byte(2 + 8 * g + i) | bits(tops, i, 1) << 8} << (9 * i);
      out.set_word(12 * g, static_cast<uint32_t>(indices));
      out.set_word(12 * g + 4, static_cast<uint32_t>(indices >> 32));
      out.set_word(12 * g + 8, kIq3Signs(in.word(74 + 4 * g), 8));
      out.set_byte(100 + g, in.byte(9 + 8 * g));
    }
    out.set_word(96, in.word(106));
    out.set_half_word(108, in.half_word(0));
  }
};

}  // namespace varve::quant
