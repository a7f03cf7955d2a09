#pragma once

// For formats in which an index picks several weights from a codebook.
//
// An entry of an IQ1 or IQ2 codebook is eight nibbles, each naming one of three levels. Setting bit 2 of a nibble names
// the level's other sign, so L::lookup8 yields eight signed weights. An entry of an IQ3 codebook is four magnitudes.
//
// A group's signs are one word, in which bit l of each nibble belongs to weights 8l to 8l + 7. Where a file implies
// each eighth sign by parity, the top nibble is free for other use.

#include "format/quant/format.h"

namespace varve::quant {

inline constexpr uint32_t kOtherSigns = 0x44444444u;
inline constexpr uint64_t kIq2Levels = 0x00d5e7f8002b1908;  // 8, 25, 43; -8, -25, -43
inline constexpr uint64_t kIq1Levels = 0x0007fff7000901f9;  // eight times (-1, 0, 1), plus 1; the same, minus 1

/// Replaces the top nibble with the parity of the other seven.
template <class W>
VARVE_INLINE W with_parity(W signs) {
  const W given = signs & 0x0fffffffu;
  W sum = given ^ (given << 16);
  sum ^= sum << 8;
  sum ^= sum << 4;
  return given | (sum & 0xf0000000u);
}

/// (2a + 1) * unit
template <class L>
VARVE_INLINE typename L::Real odd_scale(Word<L> a, typename L::Real unit) {
  return L::from_signed(a + a + 1u) * unit;
}

/// Nibble j of `signs` is for weight j of each eight.
template <class L>
VARVE_INLINE Group<L> iq2_weights(const Word<L> (&indices)[4], Word<L> signs, const uint32_t* codebook) {
  Group<L> out{};
  VARVE_UNROLL
  for (int l = 0; l < 4; ++l) {
    L::lookup8(L::gather(codebook, indices[l]) | (moved(signs, l, 2) & kOtherSigns), kIq2Levels, &out.q[2 * l]);
  }
  return out;
}

/// Nibbles 2b and 2b + 1 of `signs` are for weights b and 4 + b of each eight.
template <class L>
VARVE_INLINE Group<L> iq3_weights(const Word<L> (&indices)[8], Word<L> signs, const uint32_t* codebook) {
  Group<L> out{};
  VARVE_UNROLL
  for (int i = 0; i < kGroupWords; ++i) {
    out.q[i] = L::negate(L::gather(codebook, indices[i]), moved(signs, 4 * (i % 2) + i / 2, 7));
  }
  return out;
}

/// Turns a file's sign bits into a group's word of signs.
class SignSpreader {
 public:
  /// Nibble j of `nibble_of_weight` names the nibble for weight j of each eight.
  constexpr explicit SignSpreader(uint32_t nibble_of_weight) {
    for (uint32_t signs = 0; signs < 256; ++signs) {
      for (int j = 0; j < 8; ++j) spread_[signs] |= (signs >> j & 1) << (4 * (nibble_of_weight >> (4 * j) & 7));
    }
  }

  /// From four runs of `count` bits, one after another.
  uint32_t operator()(uint32_t runs, int count) const {
    uint32_t signs = 0;
    for (int l = 0; l < 4; ++l) signs |= spread_[bits(runs, count * l, count)] << l;
    return signs;
  }

 private:
  uint32_t spread_[256] = {};
};

inline constexpr SignSpreader kIq2Signs{0x76543210};
inline constexpr SignSpreader kIq3Signs{0x75316420};

}  // namespace varve::quant
