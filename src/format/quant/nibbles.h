#pragma once

// For formats whose 4-bit codes index a table. A word holds eight consecutive codes, as L::lookup16 takes them.

#include "format/quant/format.h"

namespace varve::quant {

inline constexpr uint64_t kIq4Low = 0xf6eaddcfbfad9881;   // -127, -104, -83, -65, -49, -35, -22, -10
inline constexpr uint64_t kIq4High = 0x7159453526190d01;  // 1, 13, 25, 38, 53, 69, 89, 113

template <class L>
VARVE_INLINE Group<L> look_up_nibbles(const Word<L> (&codes)[4], uint64_t low, uint64_t high) {
  Group<L> out{};
  VARVE_UNROLL
  for (int k = 0; k < 4; ++k) L::lookup16(codes[k], low, high, &out.q[2 * k]);
  return out;
}

/// From 16 bytes whose low nibbles are codes 0 to 15, and high nibbles the rest.
inline void pack_nibbles(FileBlock in, int from, TileRow out, int to) {
  for (int k = 0; k < 4; ++k) {
    uint64_t codes = in.double_word(from + 8 * (k % 2)) >> (4 * (k / 2)) & 0x0f0f0f0f0f0f0f0f;
    codes = (codes | codes >> 4) & 0x00ff00ff00ff00ff;
    codes = (codes | codes >> 8) & 0x0000ffff0000ffff;
    out.set_word(to + 4 * k, static_cast<uint32_t>(codes | codes >> 16));
  }
}

}  // namespace varve::quant
