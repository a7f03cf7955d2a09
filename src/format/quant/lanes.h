#pragma once

// A format is read through a lanes type L, in which a lane is a row of a tile: one row for a GPU thread, eight or
// sixteen for a vector register. L::Word holds a uint32 and L::Real a float for each lane, with the usual operators.
// ScalarRow defines everything else that a format may ask of L.

#include "base/half.h"
#include "format/matrix.h"

namespace varve::quant {

/// One row of one block of a tile.
struct ScalarRow {
  using Word = uint32_t;
  using Real = float;

  const uint8_t* block;  // tile + block index * kBlockBytes * kTileRows
  int row;

  /// The row's field of four, two or one bytes at `offset`, extended with zeros.
  VARVE_INLINE Word word(int offset) const { return field<uint32_t>(offset); }
  VARVE_INLINE Word half_word(int offset) const { return field<uint16_t>(offset); }
  VARVE_INLINE Word byte(int offset) const { return field<uint8_t>(offset); }

  /// The IEEE half in the low 16 bits. The others are ignored.
  VARVE_INLINE static Real from_half(Word bits) { return to_float(Half{static_cast<uint16_t>(bits)}); }
  VARVE_INLINE static Real from_signed(Word value) { return static_cast<float>(static_cast<int32_t>(value)); }
  VARVE_INLINE static Real from_bits(Word bits) { return float_from_bits(bits); }

  VARVE_INLINE static Word gather(const uint32_t* codebook, Word index) { return codebook[index]; }

  /// Byte j of the two words at `out` is the byte of `table` that nibble j names. Nibbles are below 8.
  VARVE_INLINE static void lookup8(Word nibbles, uint64_t table, Word* out) { lookup16(nibbles, table, table, out); }

  /// The same for any nibbles: `low` has entries 0 to 7, and `high` entries 8 to 15.
  VARVE_INLINE static void lookup16(Word nibbles, uint64_t low, uint64_t high, Word* out) {
    out[0] = out[1] = 0;
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const Word nibble = nibbles >> (4 * j);
      const uint64_t table = low ^ ((low ^ high) & (uint64_t{0} - (nibble >> 3 & 1)));
      out[j / 4] |= static_cast<Word>(table >> (8 * (nibble & 7)) & 0xff) << (8 * (j % 4));
    }
  }

  /// Negates each byte of `bytes` for which the same byte of `signs` has its top bit set. No byte of `bytes` is zero;
  /// the other bits of `signs` are ignored.
  VARVE_INLINE static Word negate(Word bytes, Word signs) {
    const Word ones = signs >> 7 & 0x01010101u;
    return (bytes ^ (ones * 0xffu)) + ones;
  }

  template <class T>
  VARVE_INLINE const uint8_t* address(int offset) const {
    return block + kTileRows * offset + row * static_cast<int>(sizeof(T));
  }

  template <class T>
  VARVE_INLINE T field(int offset) const {
#if defined(__CUDACC__) || defined(__HIP__)
    return *reinterpret_cast<const T*>(address<T>(offset));
#else
    T value;
    __builtin_memcpy(&value, address<T>(offset), sizeof(T));
    return value;
#endif
  }
};

}  // namespace varve::quant
