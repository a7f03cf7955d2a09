#pragma once

// A plane holds 1, 2 or 4 bits of each of a group's 32 codes in as many words. Code 4i + b sits in byte b, so one
// shift and one mask give four consecutive codes, a byte each.

#include "format/quant/format.h"

namespace varve::quant {

inline constexpr uint32_t kEachByte = 0x01010101u;

/// Codes 4i to 4i + 3 of a plane, each at bit `to` of its byte.
template <class W, int kBits>
VARVE_INLINE W plane_codes(const W (&plane)[kBits], int i, int to) {
  constexpr int kPerWord = kGroupWords / kBits;
  return moved(plane[i / kPerWord], kBits * (i % kPerWord), to) & (kEachByte * (((1u << kBits) - 1) << to));
}

/// Writes a plane. `four(i)` has codes 4i to 4i + 3 in the low bits of its bytes.
template <int kBits, class Four>
void pack_plane(TileRow out, int offset, Four four) {
  constexpr int kPerWord = kGroupWords / kBits;
  for (int k = 0; k < kBits; ++k) {
    uint32_t word = 0;
    for (int j = 0; j < kPerWord; ++j) {
      word |= (four(k * kPerWord + j) & (kEachByte * ((1u << kBits) - 1))) << (kBits * j);
    }
    out.set_word(offset + 4 * k, word);
  }
}

// The ways in which files hold a group's codes, as sources for pack_plane.

/// One in each of 32 bytes, at bit `lowest`.
inline auto in_bytes(FileBlock in, int offset, int lowest) {
  return [=](int i) { return in.word(offset + 4 * i) >> lowest; };
}

/// In the low nibbles of 16 bytes, and then in their high nibbles.
inline auto in_nibbles(FileBlock in, int offset) {
  return [=](int i) { return in.word(offset + 4 * (i % 4)) >> (4 * (i / 4)); };
}

/// In the bits of one word, in order.
inline auto in_bits(uint32_t word) {
  return [=](int i) { return bits(word, 4 * i, 4) * 0x00204081u; };
}

/// Flips bits of each code. Flipping the top bit turns a biased code into two's complement.
template <class Four>
auto flipped(Four four, uint32_t mask) {
  return [=](int i) { return four(i) ^ (kEachByte * mask); };
}

}  // namespace varve::quant
