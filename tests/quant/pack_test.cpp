#include "format/pack.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "format/gguf.h"
#include "format/quant/formats.h"
#include "support/files.h"

namespace varve {
namespace {

class EachFormat : public ::testing::TestWithParam<WeightTypeInfo> {
 protected:
  static WeightType type() { return GetParam().type; }
  std::span<const std::uint8_t> blocks() const { return file_.bytes(tensor_name(".blocks")); }
  /// As ggml decodes the blocks.
  std::vector<float> values() const { return file_.values<float>(tensor_name(".values")); }

 private:
  /// Any tensor of values serves as F32's blocks too.
  static std::string tensor_name(const std::string& suffix) {
    return type() == WeightType::F32 ? "Q6_K.values" : GetParam().name + suffix;
  }

  GgufFile file_{testing::fixture("quant-blocks.gguf")};
};

INSTANTIATE_TEST_SUITE_P(, EachFormat, ::testing::ValuesIn(kWeightTypes),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(EachFormat, FileBlocksDecodeExactly) {
  const std::vector<float> expected = values();
  ASSERT_FALSE(expected.empty());
  std::vector<float> decoded(expected.size());
  decode_file_blocks(type(), blocks().data(), decoded);
  EXPECT_EQ(decoded, expected);
}

TEST_P(EachFormat, PackedRowsDecodeExactlyAndPaddingIsZero) {
  // The fixture's rows, repeated until they end part of the way through a tile.
  constexpr int kColumns = 512;
  const std::vector<float> expected = values();
  const int known_rows = static_cast<int>(expected.size()) / kColumns;
  const Matrix shape = matrix_shape(type(), round_up(known_rows, kTileRows) + 5, kColumns);
  std::vector<std::uint8_t> file_rows(shape.rows * row_bytes(type(), kColumns));
  for (std::size_t i = 0; i < file_rows.size(); ++i) file_rows[i] = blocks()[i % blocks().size()];

  std::vector<std::uint8_t> tiles(shape.bytes(), 0xff);
  pack_matrix(shape, file_rows.data(), tiles.data());

  std::vector<float> decoded(kColumns);
  for (int row = 0; row < shape.tiles() * kTileRows; ++row) {
    decode_packed_row(shape.at(tiles.data()), row, decoded);
    const auto known = expected.begin() + row % known_rows * kColumns;
    ASSERT_EQ(decoded, row < shape.rows ? std::vector(known, known + kColumns) : std::vector<float>(kColumns))
        << "row " << row;
  }
}

TEST_P(EachFormat, RandomBlocksHaveTheSizeAskedFor) {
  constexpr float kRms = 0.02f;
  std::vector<float> decoded(1 << 16);
  std::vector<std::uint8_t> random(row_bytes(type(), decoded.size()));
  random_file_blocks(type(), kRms, 5, random);
  decode_file_blocks(type(), random.data(), decoded);

  double sum = 0;
  double squares = 0;
  for (const double value : decoded) {
    sum += value;
    squares += value * value;
  }
  const auto count = static_cast<double>(decoded.size());
  EXPECT_NEAR(sum / count, 0, 0.1 * kRms);
  // MXFP4's scales are powers of two.
  EXPECT_NEAR(std::log2(std::sqrt(squares / count) / kRms), 0, type() == WeightType::MXFP4 ? 0.55 : 0.15);
}

/// Kernels rely on a format's constants to keep their sums from overflowing, and to skip work.
template <class F>
void expect_declared_properties() {
  SCOPED_TRACE(info_of(F::kType).name);
  ASSERT_EQ(codebook_of(F::kType).size(), F::kCodebookWords);
  std::vector<std::uint8_t> block(F::kBlockBytes);
  std::vector<std::uint8_t> tile(F::kBlockBytes * kTileRows);
  for (int seed = 0; seed < 16; ++seed) {
    random_file_blocks(F::kType, 1, seed, block);
    F::pack({block.data()}, {tile.data(), seed});
    for (int g = 0; g < F::kBlockGroups; ++g) {
      const auto group = F::unpack(F::load(quant::ScalarRow{tile.data(), seed}, g), g, codebook_of(F::kType).data());
      std::int8_t codes[kGroupWeights];
      std::memcpy(codes, group.q, sizeof(codes));
      for (const int code : codes) {
        ASSERT_TRUE(code >= F::kLowest && code <= F::kHighest && code % (1 << F::kZeroBits) == 0) << code;
      }
      ASSERT_TRUE(F::kScalePer16 || (group.scale[0] == group.scale[1] && group.offset[0] == group.offset[1]));
      ASSERT_TRUE(F::kHasOffset || (group.offset[0] == 0 && group.offset[1] == 0));
    }
  }
}

TEST(Formats, AreWhatTheyDeclare) {
#define VARVE_CHECK(name, ...) expect_declared_properties<quant::name>();
  VARVE_QUANTISED_FORMATS(VARVE_CHECK)
#undef VARVE_CHECK
}

}  // namespace
}  // namespace varve
