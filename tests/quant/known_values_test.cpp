// Values that ggml's decoders and tables give.

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "format/pack.h"
#include "format/quant/formats.h"

namespace varve {
namespace {

struct KnownBlock {
  WeightType type;
  int halves_at;
  int halves;  // the first is set to 1, the second to 0.5
  double first, seventeenth, last, sum, weighted_sum;
};

constexpr KnownBlock kKnownBlocks[] = {
    {WeightType::Q2_0, 0, 1, 0, -1, 1, 48, 1490},
    {WeightType::Q4_0, 0, 1, -7, -2, 3, 24, 484},
    {WeightType::Q4_1, 0, 2, 11.5, 15.5, 13.5, 301, 4945},
    {WeightType::Q5_0, 0, 1, 2, 15, 7, 40, 1443},
    {WeightType::Q5_1, 0, 2, 20.5, 31.5, 20.5, 616, 10332},
    {WeightType::Q8_0, 0, 1, -127, -34, 86, 406, 9181},
    {WeightType::IQ4_NL, 0, 1, -104, -22, 38, 394, 7922},
    {WeightType::MXFP4, 0, 0, -4, 0, 0, -17.5, -284},
    {WeightType::Q2_K, 80, 2, 0, 24.5, 3, 2307, 305220},
    {WeightType::Q3_K, 108, 1, -20, 54, -9, -531, -109789},
    {WeightType::Q4_K, 0, 2, 1, 56, 357, 78144, 10964829},
    {WeightType::Q5_K, 0, 2, 276, 23, 27, 166937, 22655123},
    {WeightType::Q6_K, 208, 1, -576, 1023, 2160, 14174, 2254399},
    {WeightType::IQ4_XS, 0, 1, 245, -565, -113, 13122, -191771},
    {WeightType::IQ2_XXS, 0, 1, 31, -31, -9, -623, -31800.5},
    {WeightType::IQ2_XS, 0, 1, -17, 80.625, 155.875, -963.375, -3822.25},
    {WeightType::IQ2_S, 0, 1, -40.625, -17, 59.125, -1881.75, -224944.125},
    {WeightType::IQ3_XXS, 0, 1, 279, 403, -21, 1245.5, -11851},
    {WeightType::IQ3_S, 0, 1, 147, 147, -7, 284, 127200},
    {WeightType::IQ1_S, 0, 1, 1.875, 1.875, -0.875, 141, 17336},
    {WeightType::IQ1_M, 0, 0, 4.375, 7.875, 0.875, 165, 20974},
};

std::vector<std::uint8_t> bytes_of(const KnownBlock& known) {
  std::vector<std::uint8_t> block(info_of(known.type).block_bytes);
  std::uint32_t x = 1;
  for (std::uint8_t& byte : block) {
    x = 1103515245 * x + 12345;
    byte = static_cast<std::uint8_t>(x >> 16);
  }
  constexpr std::uint16_t kHalves[] = {0x3c00, 0x3800};
  std::memcpy(&block[known.halves_at], kHalves, 2 * static_cast<std::size_t>(known.halves));
  if (known.type == WeightType::MXFP4) block[0] = 127;
  for (int i = 0; known.type == WeightType::IQ1_M && i < 4; ++i) {
    block[49 + 2 * i] = (block[49 + 2 * i] & 0x0f) | quant::bits<std::uint32_t>(kHalves[0], 4 * i, 4) << 4;
  }
  return block;
}

TEST(KnownValues, OneBlockOfEachFormat) {
  for (const KnownBlock& known : kKnownBlocks) {
    SCOPED_TRACE(info_of(known.type).name);
    std::vector<float> values(info_of(known.type).block_weights);
    decode_file_blocks(known.type, bytes_of(known).data(), values);

    double sum = 0;
    double weighted_sum = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      sum += values[i];
      weighted_sum += static_cast<double>(i + 1) * values[i];
    }
    EXPECT_EQ(values[0], known.first);
    EXPECT_EQ(values[17], known.seventeenth);
    EXPECT_EQ(values.back(), known.last);
    EXPECT_EQ(sum, known.sum);
    EXPECT_EQ(weighted_sum, known.weighted_sum);
  }
}

TEST(KnownValues, Mxfp4ScalesReachBothEndsOfTheirRange) {
  std::vector<std::uint8_t> block(17, 0x11);  // every weight is its scale
  std::vector<float> values(32);
  for (const auto& [exponent, scale] : {std::pair{0, 0x1p-128f}, {1, 0x1p-127f}, {2, 0x1p-126f}, {255, 0x1p127f}}) {
    block[0] = exponent;
    decode_file_blocks(WeightType::MXFP4, block.data(), values);
    EXPECT_EQ(values[0], scale);
  }
}

/// zlib's CRC-32 of a codebook's values, a byte each. Without `levels`, an entry's bytes are its values.
std::uint32_t checksum(WeightType type, const std::vector<int>& levels = {}) {
  const int width = levels.empty() ? 8 : 4;
  std::uint32_t crc = ~0u;
  for (const std::uint32_t entry : codebook_of(type)) {
    for (int lowest = 0; lowest < 32; lowest += width) {
      const std::uint32_t field = quant::bits(entry, lowest, width);
      crc ^= levels.empty() ? field : static_cast<std::uint8_t>(levels.at(field));
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xedb88320u);
    }
  }
  return ~crc;
}

TEST(KnownValues, Codebooks) {
  EXPECT_EQ(checksum(WeightType::IQ2_XXS, {8, 25, 43}), 0x9924ff02u);
  EXPECT_EQ(checksum(WeightType::IQ2_XS, {8, 25, 43}), 0xfa1e1bfdu);
  EXPECT_EQ(checksum(WeightType::IQ2_S, {8, 25, 43}), 0x25ae5bf1u);
  EXPECT_EQ(checksum(WeightType::IQ3_XXS), 0x07ba9ed0u);
  EXPECT_EQ(checksum(WeightType::IQ3_S), 0xf576e4f3u);
  EXPECT_EQ(checksum(WeightType::IQ1_S, {-1, 0, 1}), 0xb85e6ccfu);
  EXPECT_EQ(checksum(WeightType::IQ1_M, {-1, 0, 1}), 0xb85e6ccfu);
}

}  // namespace
}  // namespace varve
