#include <numeric>

#include "model/harness.h"

namespace varve::testing {
namespace {

using enum Backend::Cached;
using enum CardKind;

Case emulated(const Tiny& tiny, CardKind card, Backend::Cached cached) {
  return {tiny, {Backend::Kind::kCard, card, cached}};
}

class GoldenText : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(Native, GoldenText,
                         ::testing::ValuesIn(native_cases({kFlash, kQuantisedFlash, kMixture, kDense, kLlama,
                                                           kLlamaFolder})),
                         ::testing::PrintToStringParamName());

// Emulation is slow, so layouts, files and caches are spread over a few cases.
INSTANTIATE_TEST_SUITE_P(
    Emulated, GoldenText,
    ::testing::Values(emulated(kFlash, kEmulatedNvidia, kSome), emulated(kQuantisedFlash, kEmulatedNvidia, kAll),
                      emulated(kQuantisedFlash, kEmulatedRdna3, kSome),
                      emulated(kQuantisedFlash, kEmulatedRdna4, kNone), emulated(kMixture, kEmulatedNvidia, kNone),
                      emulated(kMixture, kEmulatedRdna3, kAll), emulated(kMixture, kEmulatedRdna4, kSome),
                      emulated(kDense, kEmulatedRdna3, kAll), emulated(kLlama, kEmulatedRdna4, kAll),
                      emulated(kLlama, kEmulatedNvidia, kAll), emulated(kLlamaFolder, kEmulatedRdna3, kAll)),
    ::testing::PrintToStringParamName());

TEST_P(GoldenText, Whole) {
  Sequence sequence = model().start();
  golden_->read(model(), sequence, golden_->length());
  EXPECT_EQ(golden_->rows_seen(), golden_->length());
}

TEST_P(GoldenText, InRaggedChunks) {
  Sequence sequence = model().start();
  for (const int rows : {1, 2, kNarrowRows + 1, 1, 5, 45, kNarrowRows, 1, 1, 3, 1}) {
    golden_->read(model(), sequence, rows);
  }
  golden_->read(model(), sequence, golden_->length() - sequence.length());
  EXPECT_EQ(golden_->rows_seen(), golden_->length());
}

class GoldenImage : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(Native, GoldenImage, ::testing::ValuesIn(native_cases({kFlash, kQuantisedFlash})),
                         ::testing::PrintToStringParamName());

TEST_P(GoldenImage, BringsItsOwnEmbeddingsAndPositions) {
  constexpr int kImageStart = 42;
  constexpr int kImageRows = 12;
  golden_ = std::make_unique<Golden>(GetParam().tiny, "golden-image.gguf");
  const auto embeddings = golden_->file().values<float>("image.embeddings");
  const auto axes = golden_->file().values<int>("positions");  // every time, then every row, then every column
  const std::size_t width = model().config().width;
  Sequence sequence = model().start();

  // Reads some text and then some of the image. The tokens under the image do not matter.
  const auto read = [&](int text_rows, int image_rows) {
    const int first = sequence.length();
    const std::span<const TokenId> text = golden_->tokens(first, text_rows);
    Tokens tokens(text.begin(), text.end());
    tokens.resize(text_rows + image_rows, 7);
    std::vector<Position> positions;
    for (int p = first; p < first + std::ssize(tokens); ++p) {
      positions.push_back({axes[p], axes[golden_->length() + p], axes[2 * golden_->length() + p]});
    }
    const OwnEmbeddings own{
        text_rows, std::span(embeddings).subspan((first + text_rows - kImageStart) * width, image_rows * width)};
    const TokenRun run{&sequence, tokens, LogitRows::kAll, positions, {&own, 1}};
    golden_->forward(model(), {&run, 1});
  };
  read(kImageStart, 5);
  read(0, kImageRows - 5);
  golden_->read(model(), sequence, golden_->length() - sequence.length());  // positions count on by themselves
}

class GoldenResidual : public OnEachCase {};

INSTANTIATE_TEST_SUITE_P(, GoldenResidual,
                         ::testing::Values(Case{kFlash}, Case{kQuantisedFlash}, Case{kMixture}, Case{kDense}),
                         ::testing::PrintToStringParamName());

TEST_P(GoldenResidual, IsTappedAfterEachLayer) {
  std::vector<int> layers(model().config().layers());
  std::iota(layers.begin(), layers.end(), 0);
  std::vector<int> seen;
  const TapSink check = [&](int layer, std::span<const float> residual) {
    seen.push_back(layer);
    const auto last_rows = golden_->file().values<float>("residual." + std::to_string(layer));
    EXPECT_LT(relative_error(residual.last(last_rows.size()), last_rows), 1e-4) << "after layer " << layer;
  };
  Sequence sequence = model().start();
  golden_->read(model(), sequence, golden_->prompt_length(), {.tapped_layers = layers, .on_tap = check});
  EXPECT_EQ(seen, layers);
}

TEST(Stages, HandRowsOverAtAnyLayer) {
  for (const std::vector<int>& splits : {std::vector{1}, std::vector{2}, std::vector{1, 2, 3}}) {
    TestModel model(*path_of(kQuantisedFlash), {}, splits);
    Golden golden(kQuantisedFlash);
    Sequence sequence = model->start();
    golden.read(*model, sequence, 41);
    sequence = model->resume(model->save(sequence));
    golden.read(*model, sequence, 6, {.tentative = true});
    model->rewind(sequence, 2);
    golden.read(*model, sequence, 30);
    golden.expect_within_limits({});
  }
}

TEST(Stages, RunOnTwoFastCpuDevices) {
  const Backend cpu{Backend::Kind::kCpu};
  TestModel model(*path_of(kMixture), cpu, {1});
  Golden golden(kMixture);
  Sequence sequence = model->start();
  for (const int rows : {70, 1, 4}) golden.read(*model, sequence, rows);
  golden.expect_within_limits(cpu);
}

}  // namespace
}  // namespace varve::testing
