#include <array>
#include <random>

#include "model/chunk_cuts.h"
#include "model/harness.h"

namespace varve::testing {
namespace {

using Chunks = std::vector<std::vector<RunPart>>;

TEST(ChunkCuts, AreEvenAndStepAsideForMarks) {
  const Tokens tokens(300);
  TokenRun run{nullptr, tokens};
  EXPECT_EQ(cut_into_chunks({&run, 1}, 128), (Chunks{{{0, 0, 100}}, {{0, 100, 100}}, {{0, 200, 100}}}));
  const std::array marks = {99, 100};
  run.marks = marks;
  EXPECT_EQ(cut_into_chunks({&run, 1}, 128), (Chunks{{{0, 0, 98}}, {{0, 98, 102}}, {{0, 200, 100}}}));
}

TEST(ChunkCuts, CoverEveryRowOnceAndLeaveNothingNarrow) {
  std::mt19937 random(7);
  const Tokens tokens(400);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<TokenRun> batch{{nullptr, std::span(tokens).first(kNarrowRows + 1 + random() % 300)}};
    while (random() % 3 != 0) batch.push_back({nullptr, std::span(tokens).first(1 + random() % 60)});
    std::ranges::shuffle(batch, random);
    const int chunk_rows = static_cast<int>(1 + random() % 100);
    RunPart next{};
    for (const std::vector<RunPart>& chunk : cut_into_chunks(batch, chunk_rows)) {
      int rows = 0;
      for (const RunPart& part : chunk) {
        ASSERT_EQ(part, (RunPart{next.run, next.first, part.rows}));
        ASSERT_TRUE(part.rows > kNarrowRows || part.rows == batch[part.run].rows());
        rows += part.rows;
        next.first += part.rows;
        if (next.first == batch[part.run].rows()) next = {part.run + 1};
      }
      ASSERT_GT(rows, kNarrowRows);
      ASSERT_LE(rows, 2 * chunk_rows + 5 * kNarrowRows);
    }
    ASSERT_EQ(next, (RunPart{static_cast<int>(batch.size())}));
  }
}

const ForwardOptions kInChunks{.chunk_rows = 24};

TEST(Pipeline, ReadsABatchAsOnePassWould) {
  for (const std::vector<int>& splits : {std::vector{1}, std::vector{2}, std::vector{1, 2, 3}}) {
    TestModel model(*path_of(kQuantisedFlash), {}, splits);
    Golden golden(kQuantisedFlash);
    Sequence a = model->start(), b = model->start(), c = model->start();
    golden.forward(*model, std::array{golden.next(a, 3), golden.next(b, 61), golden.next(c, 44, LogitRows::kLast)},
                   kInChunks);
    EXPECT_EQ(golden.rows_seen(), 3U + 61 + 1);
    for (Sequence* sequence : {&a, &b, &c}) golden.read(*model, *sequence, 2);
    golden.expect_within_limits({});
  }
}

TEST(Pipeline, LeavesCheckpointsAtMarksAndTheOneBeforeItIntact) {
  TestModel model(*path_of(kQuantisedFlash), {}, {2});
  Golden golden(kQuantisedFlash);
  Sequence sequence = model->start();
  golden.read(*model, sequence, 5);
  const Checkpoint before = model->save(sequence);
  const std::array marks = {1, 24, 25, 47, 60, 95};
  TokenRun run = golden.next(sequence, 96, LogitRows::kLast);
  run.marks = marks;
  golden.forward(*model, {&run, 1}, kInChunks);
  std::vector<Checkpoint> checkpoints = model->take_marks(sequence);
  ASSERT_EQ(checkpoints.size(), marks.size());
  for (std::size_t i = 0; i < marks.size(); ++i) EXPECT_EQ(checkpoints[i].length(), 5 + marks[i]);
  checkpoints.push_back(before);
  for (const Checkpoint& checkpoint : checkpoints) {
    Sequence resumed = model->resume(checkpoint);
    golden.read(*model, resumed, 2);
  }
  golden.expect_within_limits({});
}

TEST(Pipeline, KeepsTheDraftLayerInStepEvenAfterAFailure) {
  const std::filesystem::path path = *path_of(kQuantisedFlash);
  TestModel model(path, {}, {2}, TestModel::kMemoryBytes, path);
  Golden golden(kQuantisedFlash);
  const auto cells = golden.file().values<int>("mtp.cells");
  Sequence sequence = model->start();
  golden.read(*model, sequence, 5);

  const TokenRun run = golden.next(sequence, cells.front() + 1 - sequence.length());
  const LogitsSink fail_late = [](int, int row, std::span<float>) {
    if (row > 70) fail("stop");
  };
  EXPECT_THROW(model->forward({&run, 1}, fail_late, kInChunks), Error);
  ASSERT_EQ(sequence.length(), 5);

  golden.forward(*model, {&run, 1}, kInChunks);
  double error = INFINITY;
  model->draft(sequence, golden.tokens(sequence.length(), 1).front(), [&](const TokenChoice&, auto logits) {
    const auto expected = golden.file().values<float>("mtp.logits");
    error = relative_error(logits, std::span(expected).first(logits.size()));
    return std::nullopt;
  });
  EXPECT_LT(error, 1e-4);
  golden.expect_within_limits({});
}

TEST(Pipeline, ReturnsTheChoicesOfAllItsChunks) {
  TestModel model(*path_of(kMixture), {}, {1});
  const Golden golden(kMixture);
  const auto chosen = [&](const ForwardOptions& options) {
    Sequence a = model->start(), b = model->start(), c = model->start();
    const std::array batch = {golden.next(a, 2), golden.next(b, 50, LogitRows::kLast),
                              golden.next(c, 45, LogitRows::kLast)};
    Tokens tokens;
    for (const TokenChoice& choice : model->sample(batch, std::vector<SampleRow>(4), options))
      tokens.push_back(choice.token);
    return tokens;
  };
  EXPECT_EQ(chosen(kInChunks), chosen({}));
}

TEST(Pipeline, CutsAnImageWithItsPositions) {
  TestModel model(*path_of(kQuantisedFlash), {}, {2});
  const int width = model->config().width;
  const Tokens tokens(72, 7);
  std::vector<float> image(static_cast<std::size_t>(40) * width);
  std::mt19937 random(3);
  for (float& value : image) value = std::uniform_real_distribution<float>(-1, 1)(random);
  std::vector<Position> positions;
  for (int row = 0; row < std::ssize(tokens); ++row) positions.push_back({row / 9, row / 3, row});
  const OwnEmbeddings own{15, image};
  const auto logits_of = [&](const ForwardOptions& options) {
    Sequence sequence = model->start();
    const TokenRun run{&sequence, tokens, LogitRows::kAll, positions, {&own, 1}};
    std::vector<float> all;
    model->forward(
        {&run, 1}, [&](int, int, std::span<float> row) { all.insert(all.end(), row.begin(), row.end()); }, options);
    return all;
  };
  EXPECT_LT(relative_error(logits_of(kInChunks), logits_of({})), 1e-5);
}

TEST(Pipeline, LetsTheCardThatHasAttentionKeepItsKvInRam) {
  const Backend cards{
      .kind = Backend::Kind::kCard, .card = CardKind::kEmulatedNvidia, .kv_streaming = KvStreaming{100, 256}};
  TestModel model(*path_of(kQuantisedFlash), cards, {2});
  Golden golden(kQuantisedFlash);
  Sequence sequence = model->start();
  golden.forward(*model, std::array{golden.next(sequence, 130, LogitRows::kLast)}, {.chunk_rows = 70});
  golden.read(*model, sequence, 2);
  const Checkpoint checkpoint = model->save(sequence);
  sequence = model->start();
  EXPECT_EQ(model->park(SIZE_MAX).stranded_bytes, 0U);
  sequence = model->resume(checkpoint);
  golden.read(*model, sequence, 4);
  golden.expect_within_limits(cards);
}

TEST(Pipeline, RunsOnTwoEmulatedCardsThatMissExperts) {
  const Backend cards{Backend::Kind::kCard, CardKind::kEmulatedNvidia, Backend::Cached::kSome};
  TestModel model(*path_of(kMixture), cards, {1});
  Golden golden(kMixture);
  Sequence sequence = model->start();
  golden.read(*model, sequence, 60, kInChunks);
  const Checkpoint checkpoint = model->save(sequence);
  sequence = model->start();
  EXPECT_GT(model->park(SIZE_MAX).freed_bytes, 0U);
  EXPECT_LT(Model::parked_bytes(checkpoint, &model.residence()), Model::parked_bytes(checkpoint));
  sequence = model->resume(checkpoint);
  sequence = model->resume(model->decode(checkpoint.length(), model->encode(checkpoint, 0)));
  golden.read(*model, sequence, 3, {.tentative = true});
  model->rewind(sequence, 1);
  golden.read(*model, sequence, 1);
  golden.expect_within_limits(cards);
}

}  // namespace
}  // namespace varve::testing
