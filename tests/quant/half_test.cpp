#include "base/half.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace varve {
namespace {

TEST(Half, WidensAsTheCompilerDoes) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const Half half{static_cast<uint16_t>(bits)};
    const float expected = std::bit_cast<_Float16>(half);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(to_float(half))) << bits;
    } else {
      ASSERT_EQ(bits_of(to_float(half)), bits_of(expected)) << bits;
    }
  }
}

TEST(Half, RoundsAsTheCompilerDoesAtAndAroundEveryTie) {
  for (uint64_t step = 0; step < uint64_t{1} << 32; step += 1 << 12) {
    for (const uint64_t bits : {step - 1, step, step + 1}) {
      const float value = float_from_bits(static_cast<uint32_t>(bits));
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(to_float(to_half(value)))) << bits;
      } else {
        ASSERT_EQ(to_half(value).bits, std::bit_cast<uint16_t>(static_cast<_Float16>(value))) << value;
      }
    }
  }
}

}  // namespace
}  // namespace varve
