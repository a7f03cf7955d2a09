#pragma once

// The multiplications of narrow products, with what every card has. row_dots_nvidia.h has their siblings on the matrix
// units.
//
// Lane 4p + q works on pair p of a tile's rows, and on quarter q of the columns. In the end it has the pair's sums for
// input row q.

#include "gpu/kernels/tiling.h"
#include "gpu/kernels/vectors.h"
#include "gpu/kernels/weight_readers.h"

namespace varve::gpu {

/// A block's input in shared memory, from some column on.
struct SharedInput {
  unsigned at;
  unsigned stride;
  int rows;
};

VARVE_DEVICE uint8_t* shared_at(unsigned offset) { return shared_memory<uint8_t>() + offset; }

/// A value that a loop is to keep, and not work out again from the lane's number in every round.
VARVE_DEVICE unsigned kept(unsigned value) { return shuffle(value, lane_index()); }

/// For each input row, a lane's two weight rows.
using LaneSums = float[kQuadRows][2];

/// Sums over the quarters, which are the lanes that differ in `low_bit` and the next. At each exchange a lane keeps
/// half of what it has.
VARVE_DEVICE Float2 sum_quarters(const LaneSums& sums, int low_bit) {
  static_assert(kQuadRows == 4);
  const auto exchange = [](float low, float high, int mask) {
    const bool keeps_high = (lane_index() & mask) != 0;
    return (keeps_high ? high : low) + shuffle_xor(keeps_high ? low : high, mask);
  };
  const auto total = [&](int which) {
    return exchange(exchange(sums[0][which], sums[2][which], 2 * low_bit),
                    exchange(sums[1][which], sums[3][which], 2 * low_bit), low_bit);
  };
  const float first = total(0);
  return {first, total(1)};
}

/// This lane's group of two input rows.
class PortableByteDots {
 public:
  /// From the lane's group of the first row to what it passes as `values`.
  VARVE_DEVICE static unsigned offset(unsigned /*stride*/, unsigned /*lane*/) { return 0; }

  VARVE_DEVICE void load(const uint8_t* values, unsigned stride, unsigned /*lane*/) {
    values_ = values;
    stride_ = stride;
  }

  /// Adds to sums[2 * weight row + input row] the products of 16 weights, from word `first` of each row.
  VARVE_DEVICE void add(const uint32_t* even, const uint32_t* odd, int first, int32_t (&sums)[4]) const {
    VARVE_UNROLL
    for (int row = 0; row < 2; ++row) {
      const Words4 input = *reinterpret_cast<const Words4*>(values_ + row * stride_ + 4 * first);
      sums[row] = dot16(even + first, input, sums[row]);
      sums[2 + row] = dot16(odd + first, input, sums[2 + row]);
    }
  }

 private:
  VARVE_DEVICE static int32_t dot16(const uint32_t* weights, Words4 input, int32_t sum) {
    sum = dot4(weights[1], input.y, dot4(weights[0], input.x, sum));
    return dot4(weights[3], input.w, dot4(weights[2], input.z, sum));
  }

  const uint8_t* values_;
  unsigned stride_;
};

/// A float tile's products. Pair p is rows p and p + 8.
template <WeightType kType, int kQuads = 1>
class PortableFloatDots {
 public:
  static constexpr int kTakenQuads = kQuads;

  VARVE_DEVICE PortableFloatDots(const SharedInput& input, unsigned lane) : input_(input), lane_(lane) {}

  /// A chunk in shared memory, and how far its columns are into the input.
  VARVE_DEVICE void add(unsigned weights, int groups, unsigned inputs) {
    // Until the end, a quarter is eight adjacent lanes, which then load contiguous fields.
    VARVE_NO_UNROLL
    for (int field = static_cast<int>(lane_ / 8); field < groups * (kGroupWeights / kFieldColumns); field += 4) {
#if defined(__HIP__)  // which would keep an address for each of sixteen rows, and spill
      if constexpr (kQuads > 1) asm("" : "+v"(input_.at), "+v"(input_.stride));
#endif
      const Words4* own = reinterpret_cast<const Words4*>(shared_at(weights)) + field * kTileRows + lane_ % 8;
      const Words4 a = own[0], b = own[8];
      const typename Reader::Raw raw{{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
      VARVE_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        VARVE_UNROLL
        for (int i = 0; i < kQuadRows; ++i) {
          const int row = quad * kQuadRows + i;
          if (row > 0 && row >= input_.rows) break;
          const uint8_t* values = shared_at(input_.at + inputs + row * input_.stride);
          add_field(raw, reinterpret_cast<const float*>(values) + field * kFieldColumns, sums_[quad][i]);
        }
      }
    }
  }

  VARVE_DEVICE Float2 totals(int quad) const {
    const Float2 sums = sum_quarters(sums_[quad], 8);
    const int source = static_cast<int>(lane_ % 4 * 8 + lane_ / 4);
    const float first = shuffle(sums.x, source);
    return {first, shuffle(sums.y, source)};
  }

 private:
  using Reader = FloatReader<kType>;
  static constexpr int kFieldColumns = Reader::kColumns / 2;

  VARVE_DEVICE static void add_field(const typename Reader::Raw& raw, const float* inputs, float (&sums)[2]) {
    VARVE_UNROLL
    for (int column = 0; column < kFieldColumns; column += 4) {
      const Float4 input = load4(inputs + column);
      VARVE_UNROLL
      for (int which = 0; which < 2; ++which) {
        const int pair = (which * kFieldColumns + column) / 2;
        const Float2 low = Reader::pair(raw, pair), high = Reader::pair(raw, pair + 1);
        sums[which] = sums[which] + low.x * input.x + low.y * input.y + high.x * input.z + high.y * input.w;
      }
    }
  }

  SharedInput input_;
  unsigned lane_;
  LaneSums sums_[kQuads] = {};
};

}  // namespace varve::gpu
