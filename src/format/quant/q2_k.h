#pragma once

#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * a * code - dmin * m, with 4-bit a and m for each 16.
/// Fields: a 2-bit plane for each group; a half word of a, m, a, m for each group; d and dmin.
struct Q2_K : Format<WeightType::Q2_K, 0, 3> {
  static constexpr bool kScalePer16 = true;
  static constexpr bool kHasOffset = true;
  static constexpr int kFileScale = 80;

  template <class L>
  struct Raw {
    Word<L> codes[2], scales, halves;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 8 * group, raw.codes);
    raw.scales = block.half_word(64 + 2 * group);
    raw.halves = block.word(80);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.codes, i, 0);
    VARVE_UNROLL
    for (int h = 0; h < 2; ++h) {
      out.scale[h] = L::from_half(raw.halves) * L::from_signed(bits(raw.scales, 8 * h, 4));
      out.offset[h] = -L::from_half(raw.halves >> 16) * L::from_signed(bits(raw.scales, 8 * h + 4, 4));
    }
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    for (int g = 0; g < kBlockGroups; ++g) {
      pack_plane<2>(out, 8 * g, in_bytes(in, 16 + 32 * (g / 4), 2 * (g % 4)));
      out.set_half_word(64 + 2 * g, in.half_word(2 * g));
    }
    out.set_word(80, in.word(kFileScale));
  }
};

}  // namespace varve::quant
