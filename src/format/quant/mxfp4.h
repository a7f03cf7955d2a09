#pragma once

#include "format/quant/nibbles.h"

namespace varve::quant {

/// w = 2^(exponent - 128) * table[code]. Fields: four words of codes; the exponent.
struct MXFP4 : Format<WeightType::MXFP4, -12, 12> {
  template <class L>
  struct Raw {
    Word<L> codes[4], exponent;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int /*group*/) {
    Raw<L> raw;
    load_words(block, 0, raw.codes);
    raw.exponent = block.byte(16);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int /*group*/, const uint32_t* /*codebook*/) {
    constexpr uint64_t kPositive = 0x0c08060403020100;  // 0, 1, 2, 3, 4, 6, 8, 12
    constexpr uint64_t kNegative = 0xf4f8fafcfdfeff00;
    Group<L> out = look_up_nibbles<L>(raw.codes, kPositive, kNegative);
    // As two factors, because the smallest scales are subnormal.
    const Word<L> half = raw.exponent >> 1;
    out.set_scale(L::from_bits((half + 63u) << 23) * L::from_bits((raw.exponent - half + 63u) << 23));
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_nibbles(in, 1, out, 0);
    out.set_byte(16, in.byte(0));
  }
};

}  // namespace varve::quant
