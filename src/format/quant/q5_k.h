#pragma once

#include "format/quant/k_scales.h"
#include "format/quant/planes.h"

namespace varve::quant {

/// w = d * a * code - dmin * m. Fields: KScales; a 4-bit and a 1-bit plane for each group.
struct Q5_K : Format<WeightType::Q5_K, 0, 31> {
  static constexpr bool kHasOffset = true;

  template <class L>
  struct Raw {
    Word<L> low[4], high[1];
    KScales<L> scales;
  };

  template <class L>
  VARVE_INLINE static Raw<L> load(const L& block, int group) {
    Raw<L> raw;
    load_words(block, 16 + 20 * group, raw.low);
    load_words(block, 32 + 20 * group, raw.high);
    raw.scales = KScales<L>::load(block, group);
    return raw;
  }

  template <class L>
  VARVE_INLINE static Group<L> unpack(const Raw<L>& raw, int group, const uint32_t* /*codebook*/) {
    Group<L> out{};
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.q[i] = plane_codes(raw.low, i, 0) | plane_codes(raw.high, i, 4);
    raw.scales.apply(group, out);
    return out;
  }

  static void pack(FileBlock in, TileRow out) {
    pack_k_scales(in, out);
    for (int g = 0; g < kBlockGroups; ++g) {
      pack_plane<4>(out, 16 + 20 * g, in_bytes(in, 48 + 32 * (g / 2), 4 * (g % 2)));
      pack_plane<1>(out, 32 + 20 * g, in_bytes(in, 16, g));
    }
  }
};

}  // namespace varve::quant
