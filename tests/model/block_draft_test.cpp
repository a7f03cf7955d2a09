#include <cmath>
#include <fstream>

#include "cpu/reference/reference_device.h"
#include "format/pack.h"
#include "format/views.h"
#include "model/block_drafter.h"
#include "model/tiny_drafter.h"
#include "support/files.h"
#include "tiers/host_residence.h"

namespace varve::testing {
namespace {

using enum Backend::Kind;
using enum CardKind;

/// Runs of `run` places lie `stride` apart, and the places of a run `step` apart.
struct Axis {
  int size, padded;
  int run = 1 << 20, stride = 0, step = 1;

  int place(int i) const { return i / run * stride + i % run * step; }
};

/// A case that the authors' model has computed: width 8, heads of 4, and element j of tensor m is sin(m + j²) / 2. Ours
/// cannot be so small, so it is spread among zeros. Its norms make up for the lower mean squares.
class PublishedCase : public ::testing::Test {
 protected:
  static constexpr Axis kOne{1, 1}, kWidth{8, 32}, kTaps{16, 64, 8, 32}, kHidden{12, 32}, kRank{3, 4}, kTokens{11, 11};
  static constexpr Axis kShifts{8, 32, 2, 8};
  static constexpr Axis heads(int count) { return {4 * count, 128 * count, 4, 128, 32}; }

  std::vector<float> next(Axis columns, Axis rows, double mean = 0, double scale = 1) {
    std::vector<float> values(static_cast<std::size_t>(columns.padded) * rows.padded);
    for (int j = 0; j < columns.size * rows.size; ++j) {
      values[rows.place(j / columns.size) * columns.padded + columns.place(j % columns.size)] =
          static_cast<float>(scale * (mean + std::sin(tensors_ + j * j) / 2));
    }
    ++tensors_;
    return values;
  }

  ModelFile drafter_file() {
    GgufWriter file;
    const auto matrix = [&](const std::string& stem, Axis columns, Axis rows) {
      file.add_floats(stem + ".weight", {columns.padded, rows.padded}, next(columns, rows));
    };
    const auto norm = [&](const std::string& stem, Axis axis = kWidth, double scale = 0.5) {
      file.add_floats(stem + ".weight", {axis.padded}, next(axis, kOne, 1, scale));
    };
    matrix("fc", kTaps, kWidth);
    norm("enc.output_norm");
    norm("output_norm");
    matrix("selector_hidden", kWidth, kRank);
    matrix("selector_predecessor", kRank, kTokens);
    matrix("selector_successor", kRank, kTokens);
    for (const std::string at : {"blk.0.", "blk.1."}) {
      norm(at + "attn_norm");
      norm(at + "ffn_norm");
      matrix(at + "attn_q", kWidth, heads(4));
      matrix(at + "attn_k", kWidth, heads(2));
      matrix(at + "attn_v", kWidth, heads(2));
      matrix(at + "attn_output", heads(4), kWidth);
      norm(at + "attn_q_norm", heads(1), 1);  // the scale of the scores makes up for this one
      norm(at + "attn_k_norm", heads(1), 1 / std::sqrt(32));
      matrix(at + "ffn_gate", kWidth, kHidden);
      matrix(at + "ffn_up", kWidth, kHidden);
      matrix(at + "ffn_down", kHidden, kWidth);
      for (const char* half : {"attn", "ffn"})
        file.add_floats(at + half + "_conv_base", {32, 2, 2}, next(kWidth, {4, 4}));
      for (const char* half : {"attn", "ffn"}) matrix(at + half + "_conv_proj", kWidth, kShifts);
    }
    return ModelFile::open(file.write(folder_ / "drafter.gguf"));
  }

  ModelFile trunk_file() {
    GgufWriter file;
    file.add_floats("token_embd.weight", {32, 11}, next(kWidth, kTokens));
    return ModelFile::open(file.write(folder_ / "trunk.gguf"));
  }

  /// Gives the sink each guess, and its logits by this `output` matrix.
  void draft(const std::vector<float>& output, const DraftSink& sink) {
    HostResidence residence(device_, pool_, std::size_t{4} << 20);
    const Matrix shape = matrix_shape(WeightType::F32, 11, 32);
    std::uint8_t* tiles = residence.allocate(shape.bytes());
    pack_matrix(shape, reinterpret_cast<const std::uint8_t*>(output.data()), tiles);
    BlockDrafter drafter(trunk_, file_, sizes_, shape.at(tiles), residence, pool_, [](std::uint64_t, std::uint64_t) {});
    residence.open();
    DraftMemory memory = drafter.start();
    const std::array runs{BlockDrafter::TrunkRun{&memory, 0, 6, 6}};
    drafter.follow(runs, taps_.data(), residence.begin_pass(6, drafter.prepare(runs)));
    const GuessSink each = [&](std::span<TokenChoice> guess) {
      return sink(guess[0], drafter.read_logits()).has_value();
    };
    drafter.draft(std::array{BlockDrafter::Start{&memory, 6, 3}}, each, {});
  }

  TemporaryFolder folder_;
  cpu::WorkerPool pool_{1};
  cpu::ReferenceDevice device_;
  int tensors_ = 0;
  const ModelFile file_ = drafter_file(), trunk_ = trunk_file();
  const std::vector<float> output_ = next(kWidth, kTokens), taps_ = next(kTaps, {6, 6});
  const BlockSizes sizes_{.config = {.width = 32,
                                     .vocabulary = 11,
                                     .layers = 2,
                                     .heads = 4,
                                     .kv_heads = 2,
                                     .feed_forward_width = 32,
                                     .window = 5,
                                     .rotary_base = 100,
                                     .epsilon = 1e-6F / 4,
                                     .block_rows = 4,
                                     .mask_token = 10,
                                     .convolution_group = 4,
                                     .selector_rank = 4,
                                     .candidates = 4,
                                     .tapped_layers = {0, 1}},
                          .dense_bytes = std::size_t{1} << 20};
};

// Cells are halves, which are off by 0.0005. Each mistake that the authors' model was tried with moved a value by 0.04.
TEST_F(PublishedCase, GivesThePublishedValues) {
  Tokens tokens;
  std::vector<float> confidences, last_hidden;
  draft(output_, [&](const TokenChoice& guess, std::span<const float> /*logits*/) {
    confidences.push_back(guess.confidence);
    return tokens.emplace_back(guess.token);
  });
  EXPECT_EQ(tokens, (Tokens{1, 10, 9}));
  EXPECT_LT(relative_error(confidences, std::array{0.34710F, 0.41389F, 0.41439F}), 1e-3);

  std::vector<float> identity(output_.size());
  for (int i = 0; i < 4; ++i) identity[i * 32 + i] = 1;
  draft(identity, [&](const TokenChoice& guess, std::span<const float> logits) {
    last_hidden.assign(logits.begin(), logits.begin() + 4);
    return guess.token;
  });
  EXPECT_LT(relative_error(last_hidden, std::array{-0.33475F, 0.44385F, 0.59556F, -0.01040F}), 1e-3);
}

struct Draft {
  Tokens tokens;
  std::vector<float> confidences, logits;

  bool operator==(const Draft&) const = default;
};

constexpr int kKeptLogits = 32;

Draft golden_draft(const Tiny& tiny, int block_rows = 8) {
  Draft draft;
  std::ifstream lines(fixture("tiny-dflash/golden.txt"));
  std::string folder;
  for (int rows = 0; lines >> folder >> rows; lines.ignore(1000, '\n')) {
    if (folder != tiny.folder || rows != block_rows) continue;
    lines >> draft.tokens.emplace_back() >> draft.confidences.emplace_back();
    for (int i = 0; i < kKeptLogits; ++i) lines >> draft.logits.emplace_back();
  }
  return draft;
}

/// Every test brings a sequence to the end of the golden prompt in its own way.
class BlockDrafts : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    if (const std::optional<std::string> reason = why_not_here(GetParam())) GTEST_SKIP() << *reason;
    load(drafter_.write(folder_ / "drafter.gguf"));
  }

  void load(const std::filesystem::path& drafter, const std::vector<int>& splits = {}) {
    model_.reset();
    model_.emplace(*path_of(GetParam().tiny), GetParam().backend, splits, TestModel::kMemoryBytes, drafter);
  }
  Model& model() { return **model_; }

  void read(const TokenRun& run, const ForwardOptions& options = {}) { model().forward({&run, 1}, {}, options); }
  TokenRun next(Sequence& sequence, int count) const { return golden_.next(sequence, count, LogitRows::kNone); }
  /// That has all of the prompt but its last `left` tokens.
  Sequence after_prompt(int left = 0) {
    Sequence sequence = model().start();
    read(next(sequence, end_ - left));
    return sequence;
  }
  /// The next `right` tokens of the prompt, and then others.
  Tokens strayed(const Sequence& sequence, int right, int count) const {
    const std::span<const TokenId> text = golden_.tokens(sequence.length(), right);
    Tokens tokens(text.begin(), text.end());
    tokens.resize(count, 77);
    return tokens;
  }

  Draft draft_of(Sequence& sequence) {
    Draft draft;
    model().draft(sequence, anchor_, [&](const TokenChoice& guess, std::span<const float> logits) {
      draft.confidences.push_back(guess.confidence);
      draft.logits.insert(draft.logits.end(), logits.begin(), logits.begin() + kKeptLogits);
      return draft.tokens.emplace_back(guess.token);
    });
    return draft;
  }

  /// The fixtures' limits for the arithmetic, but that cells are halves even on the reference.
  static double limit() {
    return GetParam().backend.kind == kReference ? 1e-3 : GetParam().tiny.quantised ? 0.06 : 0.01;
  }

  static void expect_golden_choices(const Draft& draft, const Draft& expected) {
    EXPECT_EQ(draft.tokens.size(), expected.tokens.size());
    if (limit() > 0.01) return;
    EXPECT_EQ(draft.tokens, expected.tokens);
    EXPECT_LT(relative_error(draft.confidences, expected.confidences), limit());
  }

  void expect_golden(Sequence& sequence) {
    ASSERT_EQ(sequence.length(), end_);
    const Draft draft = draft_of(sequence), expected = golden_draft(GetParam().tiny);
    EXPECT_LT(relative_error(draft.logits, expected.logits), limit());
    expect_golden_choices(draft, expected);
  }

  TemporaryFolder folder_;
  GgufWriter drafter_ = tiny_drafter(GetParam().tiny);
  std::optional<TestModel> model_;
  const Golden golden_{GetParam().tiny};
  const int end_ = golden_.prompt_length();
  const TokenId anchor_ = golden_.tokens(end_, 1).front();
};

INSTANTIATE_TEST_SUITE_P(, BlockDrafts,
                         ::testing::Values(Case{kQuantisedFlash}, Case{kDense}, Case{kQuantisedFlash, {kCpu}},
                                           Case{kDense, {kCpu}}, Case{kDense, {kCard, kEmulatedRdna3}},
                                           Case{kDense, {kCard, kReal}},
                                           Case{kQuantisedFlash, {kCard, kReal, Backend::Cached::kSome}}),
                         ::testing::PrintToStringParamName());

TEST_P(BlockDrafts, FollowAPromptHoweverItIsCut) {
  Sequence whole = after_prompt();
  expect_golden(whole);

  Sequence cut = model().start();
  for (const int rows : {end_ - 40, 38, 1, 1}) {
    TokenRun run = next(cut, rows);
    run.upcoming = golden_.tokens(cut.length() + rows, end_ - cut.length() - rows);
    read(run);
  }
  expect_golden(cut);
}

TEST_P(BlockDrafts, ForgetWhatIsRewound) {
  Sequence sequence = after_prompt(6);
  for (const auto& [rows, kept] : {std::pair{8, 3}, {8, 2}, {kNarrowRows, 1}, {kNarrowRows, 0}}) {
    draft_of(sequence);
    read({&sequence, strayed(sequence, kept, rows)}, {.tentative = true});
    model().rewind(sequence, kept);
  }
  expect_golden(sequence);
}

TEST_P(BlockDrafts, AreMadeForSeveralSequencesAtOnce) {
  std::vector<Sequence> sequences;
  sequences.push_back(model().start());
  sequences.push_back(after_prompt(20));
  read({&sequences[0], strayed(sequences[0], 0, 2)});
  const Tokens other = strayed(sequences[0], 0, 9);
  model().forward(std::array{TokenRun{&sequences[0], other}, next(sequences[1], 18)}, {});
  model().forward(std::array{TokenRun{&sequences[0], other}, next(sequences[1], 2)}, {});

  for (const auto& [count, block_rows] : {std::pair{2U, 8}, {3U, 5}, {9U, 0}}) {
    while (sequences.size() < count) sequences.push_back(model().start());
    std::vector<DraftStart> starts;
    for (Sequence& sequence : sequences) starts.push_back({&sequence, starts.size() == 1 ? anchor_ : 5});
    Draft draft;
    model().guess(starts, [&](std::span<TokenChoice> guesses) {
      for (const TokenChoice& guess : guesses) EXPECT_NE(guess.token, TokenChoice::kNone);
      draft.tokens.push_back(guesses[1].token);
      draft.confidences.push_back(guesses[1].confidence);
      return true;
    });
    if (block_rows > 0) expect_golden_choices(draft, golden_draft(GetParam().tiny, block_rows));
    EXPECT_EQ(std::ssize(draft.tokens), std::max(block_rows - 1, 0));
  }
}

TEST_P(BlockDrafts, GoOnFromCheckpoints) {
  Sequence sequence = after_prompt(1);
  const Checkpoint checkpoint = model().save(sequence);
  for (int pass = 0; pass < 2; ++pass) read({&sequence, strayed(sequence, 0, kNarrowRows)});
  model().park(SIZE_MAX);
  const Checkpoint decoded = model().decode(end_ - 1, model().encode(checkpoint, 0));
  for (const Checkpoint* from : {&checkpoint, &decoded}) {
    sequence = model().resume(*from);
    read(next(sequence, 1));
    expect_golden(sequence);
  }
}

TEST_P(BlockDrafts, GoOnFromMarksWithTheCellsThatTheyHave) {
  Sequence sequence = model().start();
  const std::array marks{end_ - 10, end_ - 2};
  read({.sequence = &sequence, .tokens = strayed(sequence, end_ - 2, end_), .marks = marks});
  const std::vector<Checkpoint> checkpoints = model().take_marks(sequence);
  for (int pass = 0; pass < 2; ++pass) read({&sequence, strayed(sequence, 0, kNarrowRows)});

  // The first has none, so it drafts as at the start of a text, where only the angles differ.
  Sequence empty = model().start();
  sequence = model().resume(model().decode(marks[0], model().encode(checkpoints[0], 0)));
  EXPECT_LT(relative_error(draft_of(sequence).logits, draft_of(empty).logits), limit());
  for (const Checkpoint& checkpoint : checkpoints) {
    sequence = model().resume(checkpoint);
    read(next(sequence, end_ - sequence.length()));
    expect_golden(sequence);
  }
}

TEST_P(BlockDrafts, ReadTapsFromEveryStage) {
  load(folder_ / "drafter.gguf", GetParam().tiny.quantised ? std::vector{1, 3} : std::vector{1});
  Sequence sequence = after_prompt(2);
  read(next(sequence, 2));
  expect_golden(sequence);

  sequence = model().start();
  read(next(sequence, end_), {.chunk_rows = 67});
  expect_golden(sequence);
}

class BlockDraftsOnTheReference : public BlockDrafts {};
INSTANTIATE_TEST_SUITE_P(, BlockDraftsOnTheReference, ::testing::Values(Case{kDense}),
                         ::testing::PrintToStringParamName());

TEST_P(BlockDraftsOnTheReference, AreTheSameFromStratasGguf) {
  const auto move_key = [&](const char* from, const char* to) {
    drafter_.keys[to] = drafter_.keys.extract(from).mapped();
  };
  move_key("tokenizer.ggml.mask_token_id", "dflash.mask_token_id");
  move_key("dflash.rope.freq_base", "dflash.rope.frequency_base");
  drafter_.keys["dflash.attention.causal"] = "false";
  drafter_.keys["dflash.attention.sliding_window_pattern"] = std::vector<std::string>{"true", "true"};
  drafter_.keys["dflash.target_layer_inputs"] = "false";
  drafter_.keys["dflash.target_layers"] = std::vector<std::int64_t>{0, 1};
  load(drafter_.write(folder_ / "strata.gguf"));
  Sequence sequence = after_prompt();
  expect_golden(sequence);
}

TEST_P(BlockDraftsOnTheReference, SurviveBeingStoredInSeveralParts) {
  Sequence sequence = model().start();
  read({&sequence, strayed(sequence, end_, kPartTokens + 50), LogitRows::kNone});
  const Checkpoint saved = model().save(sequence);
  Checkpoint decoded = model().decode(saved.length(), model().encode(saved, 1));
  model().decode_part(decoded, 0, model().encode(saved, 0));
  Sequence resumed = model().resume(decoded);
  EXPECT_EQ(draft_of(resumed), draft_of(sequence));
}

TEST_P(BlockDraftsOnTheReference, AreNoneIfTheWeightsAreNoNumbers) {
  for (const char* name : {"selector_hidden.weight", "output_norm.weight"}) {
    GgufWriter damaged = drafter_;
    std::ranges::fill(damaged.tensors.at(name).bytes, 0xff);
    load(damaged.write(folder_ / name));
    Sequence sequence = after_prompt();
    model().draft(sequence, anchor_, [&](const TokenChoice& guess, std::span<const float> /*logits*/) {
      EXPECT_EQ(guess.token, TokenChoice::kNone) << name;
      return std::nullopt;
    });
  }
}

class QuantisedBlockDrafts : public BlockDrafts {};
INSTANTIATE_TEST_SUITE_P(, QuantisedBlockDrafts,
                         ::testing::Values(Case{kDense}, Case{kDense, {kCpu}}, Case{kDense, {kCard, kEmulatedNvidia}},
                                           Case{kDense, {kCard, kEmulatedRdna4}}, Case{kDense, {kCard, kReal}},
                                           Case{kQuantisedFlash, {kCard, kEmulatedNvidia, Backend::Cached::kSome}}),
                         ::testing::PrintToStringParamName());

TEST_P(QuantisedBlockDrafts, AreNearTheExactOnes) {
  const ModelFile exact = ModelFile::open(folder_ / "drafter.gguf");
  for (const Tensor& tensor : exact.tensors()) {
    if (tensor.shape().size() != 2) continue;
    const Tensor rounded = requantised(tensor, WeightType::Q8_0);
    GgufWriter::Stored& stored = drafter_.tensors.at(tensor.name());
    stored = {static_cast<std::uint32_t>(WeightType::Q8_0), tensor.shape(),
              std::vector<std::uint8_t>(rounded.size_bytes())};
    rounded.read(0, stored.bytes);
  }
  load(write_bytes(folder_ / "drafter.pack", as_pack(drafter_)));
  Sequence sequence = after_prompt(2);
  read(next(sequence, 2));
  EXPECT_LT(relative_error(draft_of(sequence).logits, golden_draft(GetParam().tiny).logits), 0.06);
}

TEST_P(BlockDraftsOnTheReference, AreTheSameFromAPack) {
  load(write_bytes(folder_ / "drafter.pack", as_pack(drafter_)));
  Sequence sequence = after_prompt();
  expect_golden(sequence);
}

}  // namespace
}  // namespace varve::testing
