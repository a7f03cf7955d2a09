#pragma once

#include "format/quant/k_scales.h"
#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * a * code - dmin * m. Fields: KScales; a 4-bit plane for each group.
struct Q4_K : Format<WeightType::Q4_K, 0, 15> {
  static constexpr bool kHasOffset = true;

  template <class L>
  struct Raw {
    Word<L> codes[4];
    KScales<L> scales;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 16 + 16 * group, raw.codes);
    raw.scales = KScales<L>::load(block, group);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.codes, i, 0);
    raw.scales.apply(group, out);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_k_scales(in, out);
    for (int g = 0; g < kBlockGroups; ++g) {
      pack_plane<4>(out, 16 + 16 * g, in_bytes(in, 16 + 32 * (g / 2), 4 * (g % 2)));
    }
  }
};

}  // namespace varve::quant
