#pragma once

// How a thread reads its row of a tile. Loading is apart from decoding, so that loads can run ahead.

#include "format/quant/formats.h"
#include "gpu/kernels/weights.h"
#include "gpu/primitives.h"

namespace varve::gpu {

/// quant::ScalarRow in a GPU's own instructions.
struct ThreadRow : quant::ScalarRow {
  VARVE_DEVICE static Real from_half(Word bits) { return half_to_float(static_cast<uint16_t>(bits)); }

  VARVE_DEVICE static Word negate(Word bytes, Word signs) {
    const Word negated = 0x01010100u - bytes;  // each byte but the last borrows one
    return select_bytes(signs, negated, bytes);
  }

  VARVE_DEVICE static void lookup8(Word nibbles, uint64_t table, Word* out) {
    const auto low = in_register(static_cast<uint32_t>(table)), high = static_cast<uint32_t>(table >> 32);
    out[0] = permute_bytes(low, high, nibbles);
    out[1] = permute_bytes(low, high, upper_half(nibbles));
  }

  VARVE_DEVICE static void lookup16(Word nibbles, uint64_t low, uint64_t high, Word* out) {
    Word from_low[2], from_high[2];
    lookup8(nibbles & 0x77777777u, low, from_low);
    lookup8(nibbles & 0x77777777u, high, from_high);
    const Word choice = (nibbles >> 1 & 0x44444444u) | in_register(0x32103210u);
    out[0] = permute_bytes(from_low[0], from_high[0], choice);
    out[1] = permute_bytes(from_low[1], from_high[1], upper_half(choice));
  }
};

/// A row of a tile in global memory.
struct GlobalRow : ThreadRow {
  VARVE_DEVICE Word word(int offset) const { return constant<uint32_t>(offset); }
  VARVE_DEVICE Word half_word(int offset) const { return constant<uint16_t>(offset); }
  VARVE_DEVICE Word byte(int offset) const { return constant<uint8_t>(offset); }

 private:
  template <class T>
  VARVE_DEVICE T constant(int offset) const {
    return load_constant(reinterpret_cast<const T*>(address<T>(offset)));
  }
};

/// In place of quant::load_words, for which compilers work out each address anew.
template <int kCount>
VARVE_DEVICE void load_words(const GlobalRow& block, int offset, uint32_t (&words)[kCount]) {
  const auto* first = reinterpret_cast<const uint32_t*>(block.address<uint32_t>(offset));
  VARVE_UNROLL
  for (int i = 0; i < kCount; ++i) words[i] = load_constant(first + i * kTileRows);
}

/// Two rows of a tile in shared memory, an even one and the next, as the halves of each word. It only loads.
struct RowPair {
  using Word = uint64_t;

  const uint8_t* block;
  unsigned pair;

  VARVE_DEVICE Word word(int offset) const { return both<uint64_t>(offset); }
  VARVE_DEVICE Word half_word(int offset) const { return spread(both<uint32_t>(offset), 16); }
  VARVE_DEVICE Word byte(int offset) const { return spread(both<uint16_t>(offset), 8); }

 private:
  template <class T>
  VARVE_DEVICE T both(int offset) const {
    return reinterpret_cast<const T*>(block + kTileRows * offset)[pair];
  }
  VARVE_DEVICE static Word spread(uint32_t fields, int bits) {
    return Word{fields >> bits} << 32 | (fields & ((1u << bits) - 1));
  }
};

/// One row's half of what RowPair has loaded.
template <class Format>
VARVE_DEVICE auto row_of(const typename Format::template Raw<RowPair>& both, int which) {
  constexpr int kWords = sizeof(both) / sizeof(uint64_t);
  uint32_t halves[kWords][2], words[kWords];
  __builtin_memcpy(halves, &both, sizeof(both));
  VARVE_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = halves[i][which];
  typename Format::template Raw<ThreadRow> raw;
  static_assert(sizeof(raw) == sizeof(words));
  __builtin_memcpy(&raw, words, sizeof(raw));
  return raw;
}

/// Reads a group of 32 weights at a time.
template <class Format>
struct QuantisedReader {
  static constexpr bool kQuantised = true;
  static constexpr bool kScalePer16 = Format::kScalePer16;
  static constexpr bool kHasOffset = Format::kHasOffset;
  static constexpr int kColumns = kGroupWeights;
  static constexpr unsigned kBlockGroups = Format::kBlockWeights / kGroupWeights;
  static_assert(Format::kCodebookWords <= kMaxCodebookWords);

  using Row = GlobalRow;
  using Raw = typename Format::template Raw<Row>;
  using Group = quant::Group<Row>;

  VARVE_DEVICE static Raw load(const uint8_t* tile, int row, unsigned group) {
    const Row block{{{tile + group / kBlockGroups * (Format::kBlockBytes * kTileRows), row}}};
    return Format::load(block, static_cast<int>(group % kBlockGroups));
  }

  VARVE_DEVICE static Group unpack(const Raw& raw, unsigned group, const uint32_t* codebook) {
    return Format::unpack(raw, static_cast<int>(group % kBlockGroups), codebook);
  }
};

/// Reads two fields at a time.
template <WeightType kType>
struct FloatReader {
  static constexpr bool kQuantised = false;
  static constexpr WeightType kWeightType = kType;
  static constexpr int kColumns = kType == WeightType::F32 ? 8 : 16;

  struct Raw {
    uint32_t words[8];
  };

  VARVE_DEVICE static Raw load(const uint8_t* tile, int row, unsigned step) {
    const Words4* fields = reinterpret_cast<const Words4*>(tile) + (2 * step * kTileRows + row);
    const Words4 a = load_constant(fields), b = load_constant(fields + kTileRows);
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
  }

  /// Weights 2 * index and the next.
  VARVE_DEVICE static Float2 pair(const Raw& raw, int index) {
    if constexpr (kType == WeightType::F32) {
      return {bits_to_float(raw.words[2 * index]), bits_to_float(raw.words[2 * index + 1])};
    } else if constexpr (kType == WeightType::BF16) {
      return {bits_to_float(raw.words[index] << 16), bits_to_float(raw.words[index] & 0xffff0000u)};
    } else {
      return unpack_halves(raw.words[index]);
    }
  }
};

/// From global memory.
namespace readers {
#define VARVE_FLOAT_READER(name, ...) using name = FloatReader<WeightType::name>;
#define VARVE_QUANTISED_READER(name, ...) using name = QuantisedReader<quant::name>;
VARVE_FLOAT_FORMATS(VARVE_FLOAT_READER)
VARVE_QUANTISED_FORMATS(VARVE_QUANTISED_READER)
#undef VARVE_FLOAT_READER
#undef VARVE_QUANTISED_READER
}  // namespace readers

/// Starts copying a codebook to shared memory, as part of the thread's open group of copies.
VARVE_DEVICE void fetch_codebook(const Codebook& codebook, uint32_t* shared, int threads) {
  for (int i = 4 * thread_index(); i < codebook.size; i += 4 * threads) copy_async_16(shared + i, codebook.words + i);
}

}  // namespace varve::gpu
