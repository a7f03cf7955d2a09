#pragma once

// Conversions between float and the two 16-bit formats, in plain arithmetic that any processor has.

#include "base/portable.h"

namespace varve {

VARVE_INLINE float float_from_bits(uint32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof(value));
  return value;
}

VARVE_INLINE uint32_t bits_of(float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof(bits));
  return bits;
}

VARVE_INLINE float bf16_to_float(uint16_t bits) { return float_from_bits(uint32_t{bits} << 16); }

VARVE_INLINE float to_float(Half half) {
  const uint32_t sign = uint32_t{half.bits} >> 15 << 31;
  const uint32_t magnitude = half.bits & 0x7fffu;
  if (magnitude < 0x0400u) return float_from_bits(sign | bits_of(static_cast<float>(magnitude) * 0x1p-24f));
  const uint32_t bias = magnitude < 0x7c00u ? 127 - 15 : 255 - 31;
  return float_from_bits(sign | ((magnitude << 13) + (bias << 23)));
}

/// Rounds to nearest, ties to even. What is too large becomes infinite.
VARVE_INLINE Half to_half(float value) {
  const uint32_t sign = bits_of(value) >> 31 << 15;
  const uint32_t magnitude = bits_of(value) & 0x7fffffffu;
  uint32_t bits = 0;
  if (magnitude >= bits_of(0x1p16f)) {
    bits = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  } else if (magnitude < bits_of(0x1p-14f)) {
    // The last bit of a float near 0.5 is worth as much as that of a subnormal half, so the addition rounds.
    bits = bits_of(float_from_bits(magnitude) + 0.5f) - bits_of(0.5f);
  } else {
    bits = (magnitude - ((127u - 15u) << 23) + 0x0fffu + (magnitude >> 13 & 1)) >> 13;
  }
  return {static_cast<uint16_t>(sign | bits)};
}

}  // namespace varve
