#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * a * (code - 32), with a signed 8-bit a for each 16.
/// Fields: a 4-bit and a 2-bit plane for each group; a half word of two a + 128 for each group; d.
struct Q6_K : TopAlignedFormat<WeightType::Q6_K, 6> {
  static constexpr bool kScalePer16 = true;
  static constexpr int kFileScale = 208;

  template <class L>
  struct Raw {
    Word<L> low[4], high[2], scales, d;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 24 * group, raw.low);
    load_words(block, 24 * group + 16, raw.high);
    raw.scales = block.half_word(192 + 2 * group);
    raw.d = block.half_word(208);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.low, i, 2) | plane_codes(raw.high, i, 6);
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) {
      out.scale[h] = L::from_half(raw.d) * kUnit * L::from_signed(bits(raw.scales, 8 * h, 8) - 128u);
    }
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      pack_plane<4>(out, 24 * g, in_bytes(in, 64 * (g / 4) + 32 * (g % 2), 4 * (g % 4 / 2)));
      pack_plane<2>(out, 24 * g + 16, flipped(in_bytes(in, 128 + 32 * (g / 4), 2 * (g % 4)), 2));
      out.set_half_word(192 + 2 * g, in.half_word(192 + 2 * g) ^ 0x8080u);
    }
    out.set_half_word(208, in.half_word(kFileScale));
  }
};

}  // namespace varve::quant
