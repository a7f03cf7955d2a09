#include "engine/verify.h"

#include <cmath>

#include "model/harness.h"
#include "model/model_on.h"

namespace varve::testing {
namespace {

constexpr int kTokens = 130;
constexpr int kChunkRows = 40;

Verdict verify(const ModelFile& file, Model& model, cpu::WorkerPool& pool, const Tiny& tiny) {
  return Verifier(file, model, pool, kTokens).run(Golden(tiny).tokens(0, kTokens), kChunkRows);
}

template <class Faulty>
Verdict verify_device() {
  ModelOn<Faulty> faulty(kQuantisedFlash);
  return verify(faulty.file, faulty.model, faulty.pool, kQuantisedFlash);
}

void expect_only_fault(const Verdict& verdict, const std::string& op, const std::string& place) {
  const std::vector<std::string> faults = verdict.faults();
  ASSERT_EQ(faults.size(), 1) << ::testing::PrintToString(faults);
  EXPECT_TRUE(faults.front().starts_with(op)) << faults.front();
  EXPECT_NE(faults.front().find(place), std::string::npos) << faults.front();
}

class Verify : public ::testing::TestWithParam<Case> {};

INSTANTIATE_TEST_SUITE_P(Native, Verify, ::testing::ValuesIn(native_cases({kQuantisedFlash, kDense, kLlama})),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(
    Emulated, Verify,
    ::testing::Values(Case{kQuantisedFlash, {Backend::Kind::kCard, CardKind::kEmulatedNvidia, Backend::Cached::kSome}}),
    ::testing::PrintToStringParamName());

TEST_P(Verify, PassesASoundDevice) {
  const auto& [tiny, backend] = GetParam();
  if (const std::optional<std::string> reason = why_not_here(GetParam())) GTEST_SKIP() << *reason;
  TestModel model(*path_of(tiny), backend);
  const Verdict verdict = verify(model.file(), *model, model.pool(), tiny);
  EXPECT_EQ(verdict.faults(), std::vector<std::string>{}) << ::testing::PrintToString(verdict.lines());
  for (const OpErrors& op : verdict.ops) EXPECT_GT(op.wide.rows, 0) << op.name;
  EXPECT_GT(verdict.agreement.rows, 100);
  EXPECT_GT(verdict.agreement.same_top_token, 0.7);
}

TEST(VerifyReference, FindsNoDifferenceAndTheGoldenPerplexity) {
  constexpr int kShort = 40;  // so that every row has logits
  TestModel model(*path_of(kQuantisedFlash));
  const Golden golden(kQuantisedFlash);
  const Verdict verdict = Verifier(model.file(), *model, model.pool(), kShort).run(golden.tokens(0, kShort), kShort);
  for (const OpErrors& op : verdict.ops) EXPECT_LT(std::max(op.wide.error, op.narrow.error), 1e-6) << op.name;
  EXPECT_EQ(verdict.agreement.rows, kShort);
  EXPECT_EQ(verdict.agreement.mean_divergence, 0);
  EXPECT_EQ(verdict.agreement.same_top_token, 1);

  const std::vector<float> logits = golden.file().values<float>("logits");
  const std::size_t vocabulary = model->config().vocabulary;
  double surprise = 0;
  for (int row = 0; row + 1 < kShort; ++row) {
    const auto row_logits = std::span(logits).subspan(row * vocabulary, vocabulary);
    double total = 0;
    for (const double logit : row_logits) total += std::exp(logit);
    surprise += std::log(total) - row_logits[golden.tokens(row + 1, 1).front()];
  }
  EXPECT_NEAR(std::log(verdict.agreement.perplexity), surprise / (kShort - 1), 1e-3);
}

/// Leaves out the least of the experts of one row, in one layer of the passes of `kRows`.
template <int kRows>
class DropsAnExpert : public cpu::ReferenceDevice {
  void experts(const Experts& op) override {
    std::vector<Route> routes(op.routes, op.routes + op.rows * op.used);
    if (op.bank.index == 2 && op.rows == kRows) routes.back().weight = 0;
    Experts changed = op;
    changed.routes = routes.data();
    ReferenceDevice::experts(changed);
  }
};

TEST(VerifyFaults, OneExpertDroppedFromAWideChunk) {
  expect_only_fault(verify_device<DropsAnExpert<kChunkRows>>(), "experts", "layer 2, row 39 of the wide pass");
}

TEST(VerifyFaults, OneExpertDroppedFromAWindow) {
  expect_only_fault(verify_device<DropsAnExpert<3>>(), "experts", "layer 2, row 2 of the narrow pass");
}

TEST(VerifyFaults, AWorseExpertChosen) {
  class Faulty : public cpu::ReferenceDevice {
    void route(const RouteRows& op) override {
      std::vector<float> scores(op.scores, op.scores + op.rows * op.experts);
      if (op.rows == 8) scores[5] = -100;
      ReferenceDevice::route({op.rows, op.experts, op.used, scores.data(), op.routes});
    }
  };
  expect_only_fault(verify_device<Faulty>(), "router (routes)", "narrow pass");
}

TEST(VerifyFaults, TheFirstBlocksChosenWhateverTheirScores) {
  class Faulty : public cpu::ReferenceDevice {
    void select_blocks(const SelectBlocks& op) override {
      ReferenceDevice::select_blocks(op);
      for (int i = 0; i < op.budget && op.batch.rows == 2; ++i) op.blocks[i] = i;
    }
  };
  expect_only_fault(verify_device<Faulty>(), "indexer (blocks)", "layer 3");
}

TEST(VerifyFaults, AnAdditionThatIsSmallBesideTheResidual) {
  class Faulty : public cpu::ReferenceDevice {
    void ngram_mix(const NgramMix& op) override {
      const std::span values(op.residual.values, op.residual.streams * op.residual.width);
      const std::vector<float> before(values.begin(), values.end());
      ReferenceDevice::ngram_mix(op);
      for (std::size_t i = 0; i < values.size() && op.batch.rows == 2; ++i) values[i] += (values[i] - before[i]) / 40;
    }
  };
  expect_only_fault(verify_device<Faulty>(), "n-gram (residual)", "off by 2.50% in layer 1");
}

TEST(VerifyFaults, OneRowOfAWideChunkWithTwiceTheLimit) {
  class Faulty : public cpu::ReferenceDevice {
    void delta_net(const DeltaNet& op) override {
      ReferenceDevice::delta_net(op);
      if (op.batch.rows != kChunkRows) return;
      for (float& value : std::span(op.out, op.value_heads * kDeltaHeadSize)) value *= 1.041F;
    }
  };
  expect_only_fault(verify_device<Faulty>(), "delta net (output)", "row 0 of the wide pass");
}

TEST(VerifyFaults, NotANumber) {
  class Faulty : public cpu::ReferenceDevice {
    void attend(const Attend& op) override {
      ReferenceDevice::attend(op);
      if (op.batch.rows == 2) op.out[7] = NAN;
    }
  };
  const std::vector<std::string> faults = verify_device<Faulty>().faults();
  ASSERT_EQ(faults.size(), 2);
  EXPECT_TRUE(faults[0].starts_with("attention (output) is not a valid result in layer 3")) << faults[0];
  EXPECT_EQ(faults[1], "the logits of the free run are not all numbers");
}

}  // namespace
}  // namespace varve::testing
