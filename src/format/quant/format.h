#pragma once

// What every quantised format shares. A format F derives from Format and adds:
//
//   Raw<L>                          the words that one group of 32 weights needs
//   load(block, group)              reads them, and does nothing else
//   unpack(raw, group, codebook)    turns them into a Group, reading nothing but the codebook
//   pack(FileBlock, TileRow)        rearranges the bits of one block of a file into the fields of a tile
//
// `group` counts within the block. It differs between the threads of a warp, so nothing branches on it.

#include "format/quant/lanes.h"

namespace varve::quant {

template <class L>
using Word = typename L::Word;

inline constexpr int kGroupWords = kGroupWeights / 4;

/// Weight i is scale[i / 16] * (signed byte i % 4 of q[i / 4]) + offset[i / 16].
template <class L>
struct Group {
  Word<L> q[kGroupWords];
  typename L::Real scale[2];   // equal unless kScalePer16
  typename L::Real offset[2];  // likewise; zero unless kHasOffset

  VARVE_INLINE void set_scale(typename L::Real both) { scale[0] = scale[1] = both; }
  VARVE_INLINE void set_offset(typename L::Real both) { offset[0] = offset[1] = both; }
};

/// The signed bytes of a group lie in [kLowest, kHighest], and their low kZeroBits bits are zero.
template <WeightType kTheType, int kTheLowest, int kTheHighest, int kTheZeroBits = 0>
struct Format {
  static constexpr WeightType kType = kTheType;
  static constexpr int kBlockWeights = info_of(kType).block_weights;
  static constexpr int kBlockBytes = info_of(kType).block_bytes;
  static constexpr int kBlockGroups = kBlockWeights / kGroupWeights;
  static constexpr int kLowest = kTheLowest;
  static constexpr int kHighest = kTheHighest;
  static constexpr int kZeroBits = kTheZeroBits;

  // A format hides those of these that do not hold for it.
  static constexpr bool kScalePer16 = false;
  static constexpr bool kHasOffset = false;
  static constexpr int kCodebookWords = 0;
  static constexpr int kFileScale = 0;  // where a file's block has its half; that of the offsets follows it
};

/// Signed codes of kBits bits are unpacked to the top of their bytes, where they need no sign extension. The scale is
/// smaller to match, which is exact.
template <WeightType kTheType, int kBits>
struct TopAlignedFormat : Format<kTheType, -128, 128 - (256 >> kBits), 8 - kBits> {
  static constexpr float kUnit = 1.0f / (256 >> kBits);
};

/// One block as a file stores it.
struct FileBlock {
  const uint8_t* bytes;

  uint64_t double_word(int offset) const { return read<uint64_t>(offset); }
  uint32_t word(int offset) const { return read<uint32_t>(offset); }
  uint32_t half_word(int offset) const { return read<uint16_t>(offset); }
  uint32_t byte(int offset) const { return bytes[offset]; }

  template <class T>
  T read(int offset) const {
    T value;
    __builtin_memcpy(&value, bytes + offset, sizeof(T));
    return value;
  }
};

/// Writes what ScalarRow reads.
struct TileRow {
  uint8_t* block;
  int row;

  void set_word(int offset, uint32_t value) const { write(offset, value); }
  void set_half_word(int offset, uint32_t value) const { write(offset, static_cast<uint16_t>(value)); }
  void set_byte(int offset, uint32_t value) const { write(offset, static_cast<uint8_t>(value)); }

  template <class T>
  void write(int offset, T value) const {
    __builtin_memcpy(block + kTileRows * offset + row * sizeof(T), &value, sizeof(T));
  }
};

/// The `count` bits of `value` from bit `lowest` up.
template <class W>
VARVE_INLINE W bits(W value, int lowest, int count) {
  return (value >> lowest) & ((1u << count) - 1);
}

/// Shifts so that bit `from` becomes bit `to`. Both are constants once loops are unrolled.
template <class W>
VARVE_INLINE W moved(W value, int from, int to) {
  return to >= from ? value << (to - from) : value >> (from - to);
}

template <class L, int kCount>
VARVE_INLINE void load_words(const L& block, int offset, Word<L> (&words)[kCount]) {
  VARVE_UNROLL
  for (int i = 0; i < kCount; ++i) words[i] = block.word(offset + 4 * i);
}

}  // namespace varve::quant
