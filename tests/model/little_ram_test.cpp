#include <fstream>

#include "engine/verify.h"
#include "model/harness.h"
#include "platform/file.h"
#include "support/files.h"

namespace varve::testing {
namespace {

using enum Backend::Kind;
using enum Backend::Cached;
using enum CardKind;

constexpr std::size_t kKiB = 1024;
/// A part of the tiny models' experts, and none but the least ring.
constexpr std::size_t kLittle = 96 * kKiB, kLeast = 1;

Backend card(CardKind kind, Backend::Cached cached, std::optional<std::size_t> ram_bytes,
             std::size_t pinnable_bytes = SIZE_MAX) {
  return {.kind = kCard, .card = kind, .cached = cached, .ram_bytes = ram_bytes, .pinnable_bytes = pinnable_bytes};
}

/// So that a filter can pick the real card's cases. Some differ only in their RAM.
std::string numbered_name(const ::testing::TestParamInfo<Case>& info) {
  return message("{}_{}", ::testing::PrintToString(info.param), info.index);
}

class LittleRam : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(, LittleRam,
                         ::testing::Values(Case{kQuantisedFlash, {.kind = kReference, .ram_bytes = kLittle}},
                                           Case{kMixture, {.kind = kCpu, .ram_bytes = kLeast}},
                                           Case{kFlash, {.kind = kCpu, .ram_bytes = kLittle}},
                                           Case{kMixture, card(kEmulatedNvidia, kSome, kLittle)},
                                           Case{kMixture, card(kEmulatedRdna3, kNone, kLeast)},
                                           Case{kMixture, card(kEmulatedRdna4, kSome, kLittle, 0)},
                                           Case{kMixture, card(kEmulatedNvidia, kSome, std::nullopt, 0)},
                                           Case{kMixture, card(kReal, kSome, kLittle)},
                                           Case{kQuantisedFlash, card(kReal, kNone, kLeast)}),
                         numbered_name);

TEST_P(LittleRam, GivesTheGoldenLogits) {
  Sequence sequence = model().start();
  for (const int rows : {1, 2, kNarrowRows + 1, 1, 5, 45, kNarrowRows, 1, 1, 3, 1}) {
    golden_->read(model(), sequence, rows);
  }
  const ExpertStatistics statistics = model_->residence().statistics();
  EXPECT_EQ(statistics.disk.reads > 0, GetParam().backend.ram_bytes.has_value());
  EXPECT_EQ(statistics.pulls, 0U);
}

class TwoCardsWithLittleRam : public ::testing::TestWithParam<Case> {};

INSTANTIATE_TEST_SUITE_P(, TwoCardsWithLittleRam,
                         ::testing::Values(Case{kMixture, card(kEmulatedNvidia, kSome, kLittle / 2)},
                                           Case{kMixture, card(kEmulatedRdna3, kNone, kLeast, 0)},
                                           Case{kQuantisedFlash, card(kEmulatedNvidia, kSome, kLittle)},
                                           Case{kQuantisedFlash, card(kReal, kSome, kLittle)}),
                         numbered_name);

TEST_P(TwoCardsWithLittleRam, GiveTheGoldenLogits) {
  if (const std::optional<std::string> reason = why_not_here(GetParam())) GTEST_SKIP() << *reason;
  const auto& [tiny, backend] = GetParam();
  TestModel model(*path_of(tiny), backend, {read_config(ModelFile::open(*path_of(tiny))).layers() / 2});
  Golden golden(tiny);
  Sequence sequence = model->start();
  // The long one is a pipeline, in which both cards read from disk at once.
  for (const int rows : {2, 54, 1, 3}) golden.read(*model, sequence, rows, {.chunk_rows = 18});
  golden.expect_within_limits(backend);
  for (const std::size_t stage : {0, 1}) EXPECT_GT(model.residence(stage).statistics().disk.reads, 0U) << stage;
}

std::vector<float> logits_of(Model& model, const Golden& golden) {
  std::vector<float> all;
  Sequence sequence = model.start();
  for (const int rows : {20, 1, 3}) {
    const TokenRun run = golden.next(sequence, rows);
    model.forward({&run, 1}, [&](int, int, std::span<float> row) { all.insert(all.end(), row.begin(), row.end()); });
  }
  return all;
}

TEST(DiskTier, ChangesNoBitOnTheCpu) {
  const Golden golden(kQuantisedFlash);
  TestModel whole(*path_of(kQuantisedFlash), {kCpu});
  TestModel tiered(*path_of(kQuantisedFlash), {.kind = kCpu, .ram_bytes = kLittle});
  EXPECT_TRUE(logits_of(*tiered, golden) == logits_of(*whole, golden));
  EXPECT_GT(tiered.residence().statistics().disk.reads, 0U);
}

TEST(DiskTier, PassesVerification) {
  const Golden golden(kMixture);
  for (const Backend& backend : {Backend{.kind = kCpu, .ram_bytes = kLeast}, card(kEmulatedNvidia, kSome, kLittle)}) {
    TestModel model(*path_of(kMixture), backend);
    Verifier verifier(model.file(), *model, model.pool(), 64);
    EXPECT_EQ(verifier.run(golden.tokens(0, 64), 64).faults(), std::vector<std::string>());
    EXPECT_GT(model.residence().statistics().disk.reads, 0U);
  }
}

// The file loses its contents while the card runs, and gets them back.
TEST(DiskTier, AReadErrorFailsAPassButNotTheCard) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "model.gguf";
  std::filesystem::copy_file(*path_of(kMixture), path);
  const Backend backend = card(kEmulatedNvidia, kNone, kLeast);
  TestModel model(path, backend);
  Golden golden(kMixture);

  const std::string contents = read_file(path);
  std::filesystem::resize_file(path, model.file().tensor("blk.1.ffn_down_exps.weight").place().value().offset);
  for (const int rows : {1, 30}) {
    Sequence sequence = model->start();
    EXPECT_THROW(golden.read(*model, sequence, rows), Error);
  }
  std::ofstream(path, std::ios::binary | std::ios::in) << contents;
  Sequence sequence = model->start();
  for (const int rows : {1, 30}) golden.read(*model, sequence, rows);
  golden.expect_within_limits(backend);
}

}  // namespace
}  // namespace varve::testing
