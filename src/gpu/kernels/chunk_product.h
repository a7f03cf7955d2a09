#pragma once

// A warp's product of chunks of one tile with a few input rows, all in shared memory. There is a class for each format.

#if __CUDA_ARCH__ >= 800 && !defined(VARVE_PORTABLE)
#include "gpu/kernels/row_dots_nvidia.h"
#else
#include "gpu/kernels/row_dots.h"
#endif

namespace varve::gpu {

#if __CUDA_ARCH__ >= 800 && !defined(VARVE_PORTABLE)
using ByteDots = MatrixByteDots;
using Bf16Dots = MatrixBf16Dots;
using Bf16ManyDots = MatrixBf16ManyDots;
#else
using ByteDots = PortableByteDots;
using Bf16Dots = PortableFloatDots<WeightType::BF16>;
using Bf16ManyDots = PortableFloatDots<WeightType::BF16, kMostQuads>;
#endif

template <WeightType kType>
struct ChunkShape {
  static constexpr int kGroups = chunk_groups(kType);
  static constexpr int kBytes = kGroups * group_bytes(kType);
  static constexpr int kRing = ring_chunks(kType);
  /// Otherwise a tile's last chunk may be short.
  static constexpr bool kAlwaysWhole = kGroups == 1 || kGroups * kGroupWeights == info_of(kType).block_weights;
  static constexpr int kInputBytes =
      kGroups * (is_quantised(kType) ? sizeof(Int8Pair) / 2 : kGroupWeights * sizeof(float));
};

/// A lane's results: its two weight rows times one input row of each quad.
template <int kQuads>
struct QuadSums {
  Float2 of_quad[kQuads];
};

/// Pair p is rows 2p and 2p + 1, whose fields are neighbours. The input can be read for an even number of rows, or
/// for whole quads if it may have several.
template <class Format, int kQuads>
class QuantisedChunks : public ChunkShape<Format::kType> {
 public:
  VARVE_DEVICE QuantisedChunks(const SharedInput& input, unsigned lane)
      : stride_(input.stride), rows_(input.rows), lane_(lane) {
    const unsigned pair = input.at + lane % 4 / 2 * sizeof(Int8Pair);
    values_ = kept(pair + lane % 2 * kGroupWeights + ByteDots::offset(stride_, lane));
    scales_ = kept(pair + Int8Pair::kColumns + lane % 2 * sizeof(Int8Pair::Scale));
  }

  VARVE_DEVICE void add(unsigned weights, int groups, unsigned inputs) {
    constexpr unsigned kBlockGroups = Format::kBlockGroups;
    const uint32_t* codebook = shared_memory<uint32_t>();
    VARVE_NO_UNROLL
    for (int first = 0; first < (Shape::kAlwaysWhole ? Shape::kGroups : groups);
         first += 4, inputs += 2 * sizeof(Int8Pair)) {
#if defined(__HIP__)  // which would keep an address for each of sixteen rows, and spill
      if constexpr (kQuads > 1) asm("" : "+v"(values_), "+v"(scales_), "+v"(lane_));
#endif
      const unsigned group = first + lane_ % 4;
      const RowPair rows{shared_at(weights + group / kBlockGroups * (Format::kBlockBytes * kTileRows)), lane_ / 4};
      const int within = static_cast<int>(group % kBlockGroups);
      const auto both = Format::load(rows, within);
      const Group even = Format::unpack(row_of<Format>(both, 0), within, codebook);
      const Group odd = Format::unpack(row_of<Format>(both, 1), within, codebook);
      // Past a tile's end, bytes are stale.
      const bool counts = Shape::kAlwaysWhole || static_cast<int>(group) < groups;
      VARVE_UNROLL
      for (int row = 0; row < kQuads * kQuadRows; row += 2) {
        // With many rows it pays to branch only between quads.
        if (row > 0 && (kQuads == 1 || row % kQuadRows == 0) && row >= rows_) break;
        LaneSums& sums = sums_[row / kQuadRows];
        ByteDots fresh;
        add_two_rows(kQuads > 1 ? dots_[row / 2 % 2] : fresh, even, odd, inputs + row * stride_, counts,
                     sums[row % kQuadRows], sums[row % kQuadRows + 1]);
      }
    }
  }

  VARVE_DEVICE void total(QuadSums<kQuads>& sums) const {
    VARVE_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) sums.of_quad[quad] = sum_quarters(sums_[quad], 1);
  }

 private:
  using Shape = ChunkShape<Format::kType>;
  using Group = quant::Group<ThreadRow>;

  VARVE_DEVICE void add_two_rows(ByteDots& dots, const Group& even, const Group& odd, unsigned inputs, bool counts,
                                 float (&first)[2], float (&second)[2]) const {
    dots.load(shared_at(values_ + inputs), stride_, lane_);
    int32_t low[4] = {}, high[4] = {}, low_inputs[4] = {};
    dots.add(even.q, odd.q, 0, low);
    dots.add(even.q, odd.q, 4, Format::kScalePer16 ? high : low);
    if constexpr (Format::kScalePer16 && Format::kHasOffset) {
      const uint32_t ones[4] = {0x01010101u, 0x01010101u, 0x01010101u, 0x01010101u};
      dots.add(ones, ones, 0, low_inputs);
    }
    VARVE_UNROLL
    for (int row = 0; row < 2; ++row) {
      const auto input = *reinterpret_cast<const Int8Pair::Scale*>(shared_at(scales_ + inputs + row * stride_));
      float (&sums)[2] = row == 0 ? first : second;
      const float of_even = add_scaled(sums[0], even, input, low[row], high[row], low_inputs[row]);
      const float of_odd = add_scaled(sums[1], odd, input, low[2 + row], high[2 + row], low_inputs[row]);
      if (counts) sums[0] = of_even, sums[1] = of_odd;
    }
  }

  VARVE_DEVICE static float add_scaled(float sum, const Group& weights, Int8Pair::Scale input, int32_t low,
                                       int32_t high, int32_t low_inputs) {
    float product = weights.scale[0] * static_cast<float>(low);
    if constexpr (Format::kScalePer16) product += weights.scale[1] * static_cast<float>(high);
    if constexpr (Format::kHasOffset) sum += weights.offset[1] * input.sum;
    if constexpr (Format::kScalePer16 && Format::kHasOffset) {
      product += (weights.offset[0] - weights.offset[1]) * static_cast<float>(low_inputs);
    }
    return sum + input.scale * product;
  }

  unsigned values_;
  unsigned scales_;
  unsigned stride_;
  int rows_;
  unsigned lane_;
  ByteDots dots_[2];  // kept, so that their zeros need not be made again for each row
  LaneSums sums_[kQuads] = {};
};

/// There is nothing to unpack, so in a projection these never take more than one quad.
template <WeightType kType, class Dots = PortableFloatDots<kType>>
struct FloatChunks : Dots, ChunkShape<kType> {
  using Dots::Dots;

  template <int kQuads>
  VARVE_DEVICE void total(QuadSums<kQuads>& sums) const {
    VARVE_UNROLL
    for (int quad = 0; quad < Dots::kTakenQuads; ++quad) sums.of_quad[quad] = Dots::totals(quad);
  }
};

template <class T>
struct Kind {
  using Chunks = T;
};

template <WeightType kType, int kQuads>
struct KindOf : Kind<FloatChunks<kType>> {};
template <int kQuads>
struct KindOf<WeightType::BF16, kQuads> : Kind<FloatChunks<WeightType::BF16, Bf16Dots>> {};
#define VARVE_KIND(name, ...) \
  template <int kQuads>       \
  struct KindOf<WeightType::name, kQuads> : Kind<QuantisedChunks<quant::name, kQuads>> {};
VARVE_QUANTISED_FORMATS(VARVE_KIND)
#undef VARVE_KIND

/// This and AnyFormatWith call `visit` with the Kind of the class for `type`.
template <class Dots>
struct OnlyBf16With {
  static constexpr bool kMayBeQuantised = false;
  static constexpr int kQuads = Dots::kTakenQuads;

  template <class Visit>
  VARVE_DEVICE static void with_chunks(WeightType /*type*/, Visit visit) {
    visit(Kind<FloatChunks<WeightType::BF16, Dots>>{});
  }
};

using OnlyBf16 = OnlyBf16With<Bf16Dots>;

/// A bit for each of some entries of kWeightTypes, at its number.
template <int kFirst, int kEnd>
inline constexpr uint64_t kTypeBits =
    uint64_t{1} << static_cast<int>(kWeightTypes[kFirst].type) | kTypeBits<kFirst + 1, kEnd>;
template <int kEnd>
inline constexpr uint64_t kTypeBits<kEnd, kEnd> = 0;

template <int kTheQuads>
struct AnyFormatWith {
  static constexpr bool kMayBeQuantised = true;
  static constexpr int kQuads = kTheQuads;

  /// It halves the formats in question. A switch would become jump tables, which are slow to read for every tile.
  template <int kFirst = 0, int kEnd = sizeof(kWeightTypes) / sizeof(WeightTypeInfo), class Visit>
  VARVE_DEVICE static void with_chunks(WeightType type, Visit visit) {
    if constexpr (kEnd == kFirst + 1) {
      visit(KindOf<kWeightTypes[kFirst].type, kQuads>{});
    } else {
      constexpr int kMiddle = (kFirst + kEnd) / 2;
      constexpr uint64_t kEarlier = kTypeBits<kFirst, kMiddle>;
      if ((kEarlier >> static_cast<int>(type) & 1) != 0) return with_chunks<kFirst, kMiddle>(type, visit);
      with_chunks<kMiddle, kEnd>(type, visit);
    }
  }
};

using AnyFormat = AnyFormatWith<1>;

}  // namespace varve::gpu
