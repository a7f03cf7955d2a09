#include "format/quantise.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "base/relative_error.h"
#include "format/pack.h"

namespace varve {
namespace {

using Floats = std::vector<float>;

Floats through(WeightType type, const Floats& values) {
  std::vector<std::uint8_t> blocks(row_bytes(type, values.size()));
  requantise_file_blocks(WeightType::F32, reinterpret_cast<const std::uint8_t*>(values.data()), type, blocks);
  Floats decoded(values.size());
  decode_file_blocks(type, blocks.data(), decoded);
  return decoded;
}

Floats bell_shaped() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  Floats values(1 << 15);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

// Steps of 2.4 / 127 deviations, where the largest of 32 values usually is, give an error of a step over sqrt(12).
TEST(Requantising, ToQ8CostsWhatItsStepsDo) {
  const Floats values = bell_shaped();
  EXPECT_LT(relative_error(through(WeightType::Q8_0, values), values), 0.0058);
}

TEST(Requantising, ToQ4BeatsGivingTheLargestWeightTheLowestCode) {
  const Floats values = bell_shaped();
  Floats plain = values;
  for (auto block = plain.begin(); block != plain.end(); block += kGroupWeights) {
    const auto magnitude = [](float value) { return std::abs(value); };
    const float step = *std::ranges::max_element(block, block + kGroupWeights, {}, magnitude) / -8;
    std::transform(block, block + kGroupWeights, block,
                   [=](float value) { return step * std::min(std::round(value / step), 7.0F); });
  }
  EXPECT_LT(relative_error(through(WeightType::Q4_0, values), values), 0.98 * relative_error(plain, values));
}

TEST(Requantising, KeepsZerosAndLoneOutliersOfEitherSign) {
  Floats values(3 * kGroupWeights);
  values[40] = 1000;
  values[70] = -1e-3F;
  for (const WeightType type : {WeightType::Q8_0, WeightType::Q4_0}) {
    const Floats decoded = through(type, values);
    for (std::size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(decoded[i], values[i], 0.01 * std::abs(values[i]));
  }
}

}  // namespace
}  // namespace varve
