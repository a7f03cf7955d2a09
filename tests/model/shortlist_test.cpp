#include "model/shortlist.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "cpu/reference/reference_device.h"
#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "model/harness.h"
#include "model/table_rows.h"
#include "model/weight_upload.h"

namespace varve::testing {
namespace {

constexpr int kQwen = 248'320, kEndOfTurn = 248'046;

/// 1,000 of a common token, of which the last `count` give way to `rare`.
Tokens ending_with(int count, TokenId rare) {
  Tokens text(1000, 11);
  std::fill(text.end() - count, text.end(), rare);
  return text;
}

TEST(Shortlist, IsShortestForCommonTokensMarkersAndImages) {
  EXPECT_EQ(Shortlist::eighths_for(ending_with(0, 0), kQwen), 1);
  EXPECT_EQ(Shortlist::eighths_for(ending_with(100, kEndOfTurn), kQwen), 1);
  EXPECT_EQ(Shortlist::eighths_for(ending_with(100, -5), kQwen), 1);
}

TEST(Shortlist, GrowsAsFarAsIsWorthIt) {
  EXPECT_EQ(Shortlist::eighths_for(ending_with(1, 50'000), kQwen), 1);
  EXPECT_EQ(Shortlist::eighths_for(ending_with(3, 50'000), kQwen), 2);
  EXPECT_EQ(Shortlist::eighths_for(ending_with(3, 200'000), kQwen), 1);
}

TEST(Shortlist, TakesInAnotherLanguageAfterEightTokensAndLaterForgetsIt) {
  EXPECT_EQ(Shortlist::eighths_for(ending_with(8, 110'000), kQwen), 4);
  Tokens text = ending_with(8, 240'000);
  EXPECT_EQ(Shortlist::eighths_for(text, kQwen), Shortlist::kWhole);
  text.resize(text.size() + 256, 11);
  EXPECT_EQ(Shortlist::eighths_for(text, kQwen), 1);
}

TEST(Shortlist, HasNoTokenTwiceAtAnySize) {
  for (const int vocabulary : {1, 15, 16, 17, 100, 4097}) {
    for (int eighths = 1; eighths <= Shortlist::kWhole; ++eighths) {
      const Shortlist list(vocabulary, eighths);
      std::vector<int> uses(vocabulary);
      const std::vector<std::uint8_t> memory(1 << 16);
      const int rows = list.rows_of(matrix_shape(WeightType::F32, vocabulary, 32).at(&memory.back())).rows;
      for (int row = 0; row < rows; ++row) ++uses.at(list.token_of_row(row));
      EXPECT_EQ(std::ranges::max(uses), 1);
      EXPECT_TRUE(eighths != Shortlist::kWhole || rows == vocabulary);
    }
  }
}

TEST(Shortlist, HasTheFilesRowForEachOfItsTokens) {
  const ModelFile file = ModelFile::open(path_of(kQuantisedFlash).value());
  const ModelSizes sizes = measure_model(file);
  const ModelConfig& config = sizes.config;
  const LayerRange last{config.layers() - 1, config.layers()};
  std::vector<std::uint8_t> memory(sizes.dense_bytes(last));
  Arena arena(memory);
  TensorTable tensors(file);
  const StageWeights weights = place_weights(config, last, KvType::kF32, tensors, arena);
  cpu::ReferenceDevice device;
  cpu::WorkerPool pool(1);
  upload_weights(weights.loads, device, pool, [](std::size_t /*bytes*/) {});

  const Shortlist list(config.vocabulary, 3);
  const Matrix listed = list.rows_of(weights.head.value().output);
  EXPECT_EQ(list.token_of_row(kTileRows - 1), config.vocabulary - 1);
  std::vector<float> actual(config.width), expected(config.width);
  for (int row = 0; row < listed.rows; ++row) {
    decode_packed_row(listed, row, actual);
    look_up_row(file.tensor("output.weight"), list.token_of_row(row), expected);
    ASSERT_EQ(actual, expected) << row;
  }
}

}  // namespace
}  // namespace varve::testing
