#include <map>

#include "cpu/reference/reference_device.h"
#include "engine/shortcut_cost.h"
#include "model/activations.h"
#include "model/harness.h"

namespace varve::testing {
namespace {

constexpr FileChoice::Kind kNoDraft = FileChoice::Kind::kNone;

std::unique_ptr<Device> reference(cpu::WorkerPool& pool) { return std::make_unique<cpu::ReferenceDevice>(&pool); }

TEST(LongContext, OneRecordingServesAllOfTheModelsOwn) {
  const ModelConfig config{.context_length = 262144};
  for (const int length : {4, 4097, 262144}) EXPECT_EQ(context_bound(config, 4, length), 262144) << length;
  EXPECT_EQ(context_bound(config, 4, 262145), context_bound(config, 4, 524288));
  EXPECT_GE(context_bound(config, 4, 524289), 524289);
}

TEST(Yarn, GivesTheLogitsOfTransformers) {
  const auto loaded = load_model(*path_of(kLlamaFolder), {.yarn = 4}, {}, reference);
  EXPECT_EQ(loaded->plan().context, 4 * 2048);
  Golden golden(kLlamaFolder, "golden-yarn.gguf");
  Sequence sequence = loaded->model().start();
  for (const int rows : {golden.length() - 3, 3}) golden.read(loaded->model(), sequence, rows);
  golden.expect_within_limits({});
}

TEST(Yarn, GivesFlashNextTheFrequenciesOfTransformers) {
  const RotaryConfig rotary{.dims = 64, .base = 1e7, .stretch = {.factor = 4, .trained_context = 262144}};
  for (const auto& [pair, expected] : std::map<int, double>{{1, 6.04296386e-01},
                                                            {14, 8.65964335e-04},
                                                            {15, 4.74239816e-04},
                                                            {18, 7.21738688e-05},
                                                            {21, 8.75977003e-06},
                                                            {22, 3.84981604e-06},
                                                            {31, 4.13704271e-08}}) {
    EXPECT_NEAR(rotary.frequency(pair), expected, 1e-6 * expected) << pair;
  }
  EXPECT_NEAR(rotary.amplitude(), 1.138629436, 1e-7);
}

TEST(Int8Kv, CostsLittleAndVerifySaysHowMuch) {
  const Golden golden(kDense);
  const std::vector<ShortcutCost> costs =
      measure_shortcuts(ModelFile::open(*path_of(kDense)), {.context = 128, .kv = KvType::kInt8, .draft = {kNoDraft}},
                        golden.tokens(0, 100));
  ASSERT_EQ(costs.size(), 1U);
  EXPECT_EQ(costs[0].option, "kv int8");
  EXPECT_GT(costs[0].agreement.mean_divergence, 0);
  EXPECT_LT(costs[0].agreement.mean_divergence, 0.01);
}

TEST(Int8Kv, IsNotReadFromTheDiskCacheOfF16) {
  const auto identity = [](KvType type) {
    return load_model(*path_of(kDense), {.context = 128, .kv = type, .conversations_folder = "unused"})
        ->disk_place()
        .model;
  };
  EXPECT_NE(identity(KvType::kF16), identity(KvType::kInt8));
  EXPECT_EQ(identity(KvType::kInt8), identity(KvType::kInt8));
}

class Int8Pages : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(
    , Int8Pages,
    ::testing::Values(Case{kQuantisedFlash, {.kind = Backend::Kind::kReference, .int8_kv = true}},
                      Case{kQuantisedFlash, {.kind = Backend::Kind::kCpu, .int8_kv = true}},
                      Case{kQuantisedFlash, {.kind = Backend::Kind::kCard, .int8_kv = true}},
                      Case{kLlama, {.kind = Backend::Kind::kCard, .card = CardKind::kEmulatedRdna3, .int8_kv = true}}),
    ::testing::PrintToStringParamName());

TEST_P(Int8Pages, SurviveCheckpointsAtEveryResidue) {
  Sequence sequence = model().start();
  for (const int rows : {61, 1, 5, 17}) {
    golden_->read(model(), sequence, rows);
    const Checkpoint checkpoint = model().save(sequence);
    sequence = model().start();
    model().park(SIZE_MAX);
    sequence = model().resume(checkpoint);
  }
  golden_->read(model(), sequence, 4);
}

}  // namespace
}  // namespace varve::testing
