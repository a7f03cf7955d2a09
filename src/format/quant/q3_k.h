#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * (a - 32) * (code - 4), with a 6-bit a for each 16.
/// Fields: a 2-bit and a 1-bit plane for each group; the top two bits of every a; a byte of their low bits for each
/// group; d.
struct Q3_K : TopAlignedFormat<WeightType::Q3_K, 3> {
  static constexpr bool kScalePer16 = true;
  static constexpr int kFileScale = 108;

  template <class L>
  struct Raw {
    Word<L> low[2], high[1], scales_high, scales_low, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 12 * group, raw.low);
    load_words(block, 12 * group + 8, raw.high);
    raw.scales_high = block.word(96);
    raw.scales_low = block.byte(100 + group);
    raw.d = block.half_word(108);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.low, i, 5) | plane_codes(raw.high, i, 7);
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) {
      const Word<L> a = bits(raw.scales_low, 4 * h, 4) | (bits(raw.scales_high >> (4 * group), 2 * h, 2) << 4);
      out.scale[h] = L::from_half(raw.d) * kUnit * L::from_signed(a - 32u);
    }
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    uint32_t scales_high = 0;
    for (int g = 0; g < kBlockGroups; ++g) {
      pack_plane<2>(out, 12 * g, in_bytes(in, 32 + 32 * (g / 4), 2 * (g % 4)));
      pack_plane<1>(out, 12 * g + 8, flipped(in_bytes(in, 0, g), 1));
      uint32_t scales_low = 0;
      for (int h = 0; h < 2; ++h) {
        const int s = 2 * g + h;
        scales_low |= bits(in.byte(96 + s % 8), 4 * (s / 8), 4) << (4 * h);
        scales_high |= bits(in.byte(104 + s % 4), 2 * (s / 4), 2) << (2 * s);
      }
      out.set_byte(100 + g, scales_low);
    }
    out.set_word(96, scales_high);
    out.set_half_word(108, in.half_word(kFileScale));
  }
};

}  // namespace varve::quant
