#pragma once

// row_dots.h on NVIDIA's matrix units, from sm_80. In their 16 x 8 result, lane 4p + q holds columns 2q and 2q + 1 of
// rows p and p + 8; of the right operand it holds a quarter of column p.

#include "gpu/kernels/row_dots.h"

namespace varve::gpu {

/// The quarters have different scales, so they must not be summed. Columns 2q and 2q + 1 of the right operand are
/// therefore zero but for quarter q, and each lane gets back its own products: eight for one instruction.
class MatrixByteDots {
 public:
  VARVE_DEVICE static unsigned offset(unsigned stride, unsigned lane) { return lane / 4 % 2 * stride; }

  VARVE_DEVICE void load(const uint8_t* values, unsigned /*stride*/, unsigned lane) {
    if (lane % 4 != lane / 8) return;
    const auto* own = reinterpret_cast<const Words4*>(values);
    halves_[0] = own[0];
    halves_[1] = own[1];
  }

  VARVE_DEVICE void add(const uint32_t* even, const uint32_t* odd, int first, int32_t (&sums)[4]) const {
    const Words4& input = halves_[first / 4];
    multiply(even + first, odd + first, input.x, input.y, sums);
    multiply(even + first + 2, odd + first + 2, input.z, input.w, sums);
  }

 private:
  VARVE_DEVICE static void multiply(const uint32_t* even, const uint32_t* odd, uint32_t low, uint32_t high,
                                    int32_t (&sums)[4]) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(even[0]), "r"(odd[0]), "r"(even[1]), "r"(odd[1]), "r"(low), "r"(high));
  }

  Words4 halves_[2] = {};
};

/// An input is multiplied as two terms: its nearest BF16, and that of the rest. Together they have 17 bits.
class Bf16Terms {
 protected:
  static constexpr int kChunkSteps = 2 * chunk_groups(WeightType::BF16);
  static_assert(kChunkSteps == 4);

  /// Of two inputs, the first term if `taken` is 0, and the second if it is 1.
  VARVE_DEVICE static uint32_t term(Float2 values, float taken) {
    const uint32_t pair = nearest(values);
    return nearest(
        {values.x - taken * bits_to_float(pair << 16), values.y - taken * bits_to_float(pair & 0xffff0000u)});
  }

  VARVE_DEVICE static uint32_t nearest(Float2 values) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values.y), "f"(values.x));
    return pair;
  }

  VARVE_DEVICE static FragmentA weights_of(unsigned chunk, int step, unsigned lane) {
    return detail::load_quarters<FragmentA>(reinterpret_cast<const Half*>(shared_at(chunk + 512 * step + 16 * lane)));
  }

  VARVE_DEVICE static void multiply(const FragmentA& tile, uint32_t low, uint32_t high, float (&sums)[4]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(tile.pairs[0]), "r"(tile.pairs[1]), "r"(tile.pairs[2]), "r"(tile.pairs[3]), "r"(low), "r"(high));
  }
};

/// For one quad. Each term of an input row is a column of the right operand.
class MatrixBf16Dots : Bf16Terms {
 public:
  static constexpr int kTakenQuads = 1;

  VARVE_DEVICE MatrixBf16Dots(const SharedInput& input, unsigned lane)
      : inputs_(
            kept(input.at + minimum<unsigned>(lane / 8, input.rows - 1) * input.stride + lane % 4 * sizeof(Float2))),
        lane_(lane) {}

  VARVE_DEVICE void add(unsigned weights, int groups, unsigned inputs) {
    const auto* own = reinterpret_cast<const Float2*>(shared_at(inputs_ + inputs));
    const float taken = lane_ / 4 % 2 == 0 ? 0.0f : 1.0f;
    VARVE_UNROLL
    for (int step = 0; step < kChunkSteps; ++step) {
      if (step == 2 && groups == 1) break;
      const FragmentA tile = weights_of(weights, step, lane_);
      multiply(tile, term(own[8 * step], taken), term(own[8 * step + 4], taken), sums_);
    }
  }

  VARVE_DEVICE Float2 totals(int /*quad*/) const { return {sums_[0] + sums_[1], sums_[2] + sums_[3]}; }

 private:
  unsigned inputs_;
  unsigned lane_;
  float sums_[4] = {};
};

/// For up to four quads. The columns of the right operand are eight input rows, and each term is a product of its own.
class MatrixBf16ManyDots : Bf16Terms {
 public:
  static constexpr int kTakenQuads = kMostQuads;

  VARVE_DEVICE MatrixBf16ManyDots(const SharedInput& input, unsigned lane) : rows_(input.rows), lane_(lane) {
    VARVE_UNROLL
    for (int eight = 0; eight < kEights; ++eight) {
      const unsigned row = minimum<unsigned>(8 * eight + lane / 4, input.rows - 1);
      inputs_[eight] = input.at + row * input.stride + lane % 4 * sizeof(Float2);
    }
  }

  VARVE_DEVICE void add(unsigned weights, int groups, unsigned inputs) {
    VARVE_UNROLL
    for (int step = 0; step < kChunkSteps; ++step) {
      if (step == 2 && groups == 1) break;
      const FragmentA tile = weights_of(weights, step, lane_);
      VARVE_UNROLL
      for (int eight = 0; eight < kEights; ++eight) {
        if (eight > 0 && 8 * eight >= rows_) break;
        const auto* own = reinterpret_cast<const Float2*>(shared_at(inputs_[eight] + inputs));
        const Float2 low = own[8 * step], high = own[8 * step + 4];
        multiply(tile, nearest(low), nearest(high), sums_[eight]);
        multiply(tile, term(low, 1), term(high, 1), sums_[eight]);
      }
    }
  }

  VARVE_DEVICE Float2 totals(int quad) const {
    const float (&sums)[4] = sums_[quad / 2];
    const int source = static_cast<int>(lane_ / 4 * 4 + quad % 2 * 2 + lane_ % 4 / 2);
    const Float2 of_even{shuffle(sums[0], source), shuffle(sums[2], source)};
    const Float2 of_odd{shuffle(sums[1], source), shuffle(sums[3], source)};
    return lane_ % 2 == 0 ? of_even : of_odd;
  }

 private:
  static constexpr int kEights = kMostQuads / 2;

  unsigned inputs_[kEights];
  int rows_;
  unsigned lane_;
  float sums_[kEights][4] = {};
};

}  // namespace varve::gpu
