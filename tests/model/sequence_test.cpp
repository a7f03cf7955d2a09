#include <array>

#include "cpu/reference/reference_device.h"
#include "cpu/sample.h"
#include "model/harness.h"
#include "model/model_on.h"

namespace varve::testing {
namespace {

/// The tiny Flash-Next's indexer starts to choose at 36 tokens.
constexpr int kPastTheBudget = 40;

/// Reads `good` tokens of the text and then `bad` that do not belong there.
Tokens stray(const Golden& golden, const Sequence& sequence, int good, int bad) {
  const std::span<const TokenId> text = golden.tokens(sequence.length(), good + bad);
  Tokens tokens(text.begin(), text.end());
  for (int row = good; row < good + bad; ++row) tokens[row] = (tokens[row] + 17) % 100;
  return tokens;
}

void run_blind(Model& model, Sequence& sequence, const Tokens& tokens, const ForwardOptions& options = {}) {
  const TokenRun run{&sequence, tokens, LogitRows::kNone};
  model.forward({&run, 1}, [](int, int, std::span<float>) { ADD_FAILURE() << "no logits were asked for"; }, options);
}

class Sequences : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(Native, Sequences, ::testing::ValuesIn(native_cases({kFlash, kQuantisedFlash, kMixture})),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Emulated, Sequences,
                         ::testing::Values(Case{
                             kMixture, {Backend::Kind::kCard, CardKind::kEmulatedNvidia, Backend::Cached::kSome}}),
                         ::testing::PrintToStringParamName());

TEST_P(Sequences, ShareBatches) {
  std::array sequences = {model().start(), model().start(), model().start()};
  auto& [a, b, c] = sequences;
  const auto run = [&](std::initializer_list<TokenRun> batch) { golden_->forward(model(), batch); };
  run({golden_->next(a, 62), golden_->next(b, 7)});
  run({golden_->next(c, 1), golden_->next(a, 1), golden_->next(b, 1)});
  run({golden_->next(b, 1), golden_->next(c, 1), golden_->next(a, 1)});  // the same shape in another order
  run({golden_->next(a, 3), golden_->next(b, 33), golden_->next(c, 1)});
  run({golden_->next(b, 5), golden_->next(a, 4)});
  EXPECT_EQ(a.length(), 71);
  EXPECT_EQ(golden_->rows_seen(), a.length() + b.length() + c.length());
}

TEST_P(Sequences, GetOnlyTheLogitsAskedFor) {
  std::array sequences = {model().start(), model().start(), model().start()};
  for (const int rows : {20, 3}) {
    const int start = sequences[0].length();
    const std::array batch = {golden_->next(sequences[0], rows, LogitRows::kLast),
                              golden_->next(sequences[1], 4, LogitRows::kNone),
                              golden_->next(sequences[2], rows, LogitRows::kAll)};
    std::vector<std::pair<int, int>> seen;
    model().forward(batch, [&](int run, int row, std::span<float> logits) {
      seen.emplace_back(run, row);
      golden_->note(start + row, logits);
    });
    std::vector<std::pair<int, int>> expected = {{0, rows - 1}};
    for (int row = 0; row < rows; ++row) expected.emplace_back(2, row);
    EXPECT_EQ(seen, expected);
  }
}

TEST_P(Sequences, SampleAsTheirLogitsSay) {
  if (const std::optional<std::string> reason = why_runs_differ(GetParam())) GTEST_SKIP() << *reason;
  Sequence shown = model().start(), sampled = model().start();
  // Passes of one shape, so that a recording meets other settings and ever more adjustments.
  for (const int adjusted : {0, 3, 100}) {
    std::vector<Adjustment> adjustments;
    for (int token = 0; token < adjusted; ++token) adjustments.push_back({token, static_cast<float>(token % 7 + 5)});
    const std::array<SampleRow, 3> samples = {
        {{.adjustments = adjustments.data(), .adjustment_count = adjusted / 2},
         {.temperature = 1, .noise = keyed_bits(1, adjusted), .logprobs = true},
         {adjustments.data() + adjusted / 3, adjusted / 2, 90, 0.7F, 20, 0.9F, 0, keyed_bits(2, adjusted)}}};

    std::vector<TokenChoice> expected;
    const int start = shown.length();
    model().forward(std::array{golden_->next(shown, 3)}, [&](int /*run*/, int row, std::span<float> logits) {
      golden_->note(start + row, logits);
      expected.push_back(cpu::choose(logits, samples[row]));
    });
    const std::span<const TokenChoice> choices = model().sample(std::array{golden_->next(sampled, 3)}, samples);
    ASSERT_EQ(choices.size(), 3);
    for (int row = 0; row < 3; ++row) EXPECT_EQ(choices[row].token, expected[row].token) << adjusted << ", row " << row;
    EXPECT_NEAR(choices[1].logprob, expected[1].logprob, 1e-3);
  }
}

TEST_P(Sequences, ResumeFromACheckpointAtEveryResidue) {
  Sequence original = model().start();
  golden_->read(model(), original, kPageTokens - 3);
  std::vector<Checkpoint> checkpoints;
  for (int residue = 0; residue < kBlockTokens; ++residue) {  // the last is on a page's edge
    checkpoints.push_back(model().save(original));
    golden_->read(model(), original, 1);
  }
  golden_->read(model(), original, 2);

  for (const Checkpoint& checkpoint : checkpoints) {
    Sequence faithful = model().resume(checkpoint);
    Sequence wayward = model().resume(checkpoint);
    EXPECT_EQ(faithful.length(), checkpoint.length());
    golden_->read(model(), faithful, 2);
    run_blind(model(), wayward, stray(*golden_, wayward, 0, 4));
    golden_->read(model(), faithful, 9);
  }
  golden_->read(model(), original, 9);
}

TEST_P(Sequences, RewindFromAndToEveryResidue) {
  Sequence sequence = model().start();
  golden_->read(model(), sequence, kPastTheBudget);
  for (int residue = 0; residue < kBlockTokens; ++residue) {
    for (const int keep : {0, 1, 2, 3, 4}) {
      const int start = sequence.length();
      ASSERT_EQ(start % kBlockTokens, residue);
      run_blind(model(), sequence, stray(*golden_, sequence, keep, 5 - keep), {.tentative = true});
      model().rewind(sequence, keep);
      EXPECT_EQ(sequence.length(), start + keep);
      if (keep < kBlockTokens) golden_->read(model(), sequence, kBlockTokens - keep);
    }
    golden_->read(model(), sequence, 1);
  }
  golden_->read(model(), sequence, 20);
}

TEST_P(Sequences, RewindEachRunOfABatchByItself) {
  std::array sequences = {model().start(), model().start(), model().start()};
  auto& [a, b, c] = sequences;
  golden_->forward(model(), std::array{golden_->next(a, 5), golden_->next(b, kPastTheBudget + 1), golden_->next(c, 2)});
  const Checkpoint before = model().save(b);

  const std::array tokens = {stray(*golden_, a, 2, 1), stray(*golden_, b, 4, 3), stray(*golden_, c, 4, 0)};
  const std::array batch = {TokenRun{&a, tokens[0], LogitRows::kNone}, TokenRun{&b, tokens[1], LogitRows::kNone},
                            TokenRun{&c, tokens[2], LogitRows::kNone}};
  model().forward(batch, {}, {.tentative = true});
  model().rewind(b, 4);
  model().rewind(a, 2);
  model().rewind(c, 4);

  Sequence resumed = model().resume(before);
  golden_->forward(
      model(), std::array{golden_->next(a, 12), golden_->next(b, 20), golden_->next(c, 3), golden_->next(resumed, 5)});
}

TEST_P(Sequences, RewindTheRunsOfABatchTogether) {
  std::array sequences = {model().start(), model().start(), model().start()};
  auto& [a, b, c] = sequences;
  golden_->forward(
      model(), std::array{golden_->next(a, kPageTokens - 3), golden_->next(b, kPastTheBudget), golden_->next(c, 2)});
  for (const std::array<int, 3> kept : {std::array{1, 5, 4}, {2, 2, 1}, {6, 3, 3}}) {  // of one shape
    const std::array tokens = {stray(*golden_, a, kept[0], 6 - kept[0]), stray(*golden_, b, kept[1], 5 - kept[1]),
                               stray(*golden_, c, kept[2], 4 - kept[2])};
    model().forward(std::array{TokenRun{&a, tokens[0], LogitRows::kNone}, TokenRun{&b, tokens[1], LogitRows::kNone},
                               TokenRun{&c, tokens[2], LogitRows::kNone}},
                    {}, {.tentative = true});
    model().rewind(std::array{KeptRun{&a, kept[0]}, KeptRun{&b, kept[1]}, KeptRun{&c, kept[2]}});
    golden_->forward(model(), std::array{golden_->next(a, 4), golden_->next(b, 4), golden_->next(c, 4)});
  }
  EXPECT_EQ(c.length(), 22);
}

std::vector<int> layers_with_a_busy_host(const Tiny& tiny, int rows) {
  struct Watcher : cpu::ReferenceDevice {
    void experts(const Experts& op) override {
      if (op.host_is_busy) layers.push_back(op.bank.index);
      ReferenceDevice::experts(op);
    }
    std::vector<int> layers;
  };
  ModelOn<Watcher> watched(tiny);
  Sequence sequence = watched.model.start();
  run_blind(watched.model, sequence, Tokens(rows, 3));
  return watched.device.layers;
}

TEST(TheHost, IsBusyOnlyBeforeTheNgramsOfAWidePass) {
  EXPECT_EQ(layers_with_a_busy_host(kQuantisedFlash, kNarrowRows + 1), std::vector{0});
  EXPECT_EQ(layers_with_a_busy_host(kQuantisedFlash, kNarrowRows), std::vector<int>{});
  EXPECT_EQ(layers_with_a_busy_host(kMixture, kNarrowRows + 1), std::vector<int>{});
}

TEST(Memory, ComesBackWhenSequencesAndCheckpointsEnd) {
  TestModel model(*path_of(kDense));
  Golden golden(kDense);
  const std::size_t spare = model.residence().spare_bytes();
  {
    std::optional<Sequence> sequence = model->start();
    golden.read(*model, *sequence, 70);
    const std::size_t running = model.residence().spare_bytes();
    const Checkpoint checkpoint = model->save(*sequence);
    EXPECT_EQ(model.residence().spare_bytes(), running);
    sequence.reset();
    const ModelSizes sizes = measure_model(ModelFile::open(*path_of(kDense)));
    EXPECT_EQ(spare - model.residence().spare_bytes(),
              sizes.state_bytes(sizes.all_layers()) + 2 * sizes.kv_page_bytes(sizes.all_layers(), KvType::kF32));
  }
  EXPECT_EQ(model.residence().spare_bytes(), spare);
}

TEST(Memory, RunningShortChangesNoSequence) {
  TestModel model(*path_of(kDense), {}, {}, std::size_t{4} << 20);
  Golden golden(kDense);
  Sequence sequence = model->start();
  golden.read(*model, sequence, 10);
  EXPECT_THROW(run_blind(*model, sequence, Tokens(5000, 3)), Error);
  EXPECT_EQ(sequence.length(), 10);
  golden.read(*model, sequence, 100);
  golden.expect_within_limits({});
}

TEST(Memory, IsEnoughAsMeasured) {
  const ModelSizes sizes = measure_model(ModelFile::open(*path_of(kQuantisedFlash)));
  const LayerRange all = sizes.all_layers();
  constexpr int kRows = 2 * kPageTokens;
  TestModel model(*path_of(kQuantisedFlash), {}, {},
                  sizes.dense_bytes(all) + 2 * sizes.state_bytes(all) + 2 * sizes.kv_page_bytes(all, KvType::kF32) +
                      sizes.activation_bytes(kRows));
  Golden golden(kQuantisedFlash);
  Sequence sequence = model->start();
  golden.read(*model, sequence, kRows);
  golden.expect_within_limits({});
}

}  // namespace
}  // namespace varve::testing
