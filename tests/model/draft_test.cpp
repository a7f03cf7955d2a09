#include <algorithm>
#include <array>
#include <cmath>

#include "model/activations.h"
#include "model/harness.h"
#include "support/files.h"

namespace varve::testing {
namespace {

using Logits = std::vector<float>;

void expect_likeliest(const TokenChoice& guess, std::span<const float> logits) {
  const auto highest = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - *highest);
  EXPECT_EQ(guess.token, highest - logits.begin());
  EXPECT_NEAR(guess.confidence * total, 1, 0.01);
}

/// The draft layer against the fixtures' cells. Cell i gives the first logits of a draft after i + 1 tokens.
class DraftCells : public OnEachCase {
 protected:
  void SetUp() override {
    if (const std::optional<std::string> reason = why_not_here(GetParam())) GTEST_SKIP() << *reason;
    golden_ = std::make_unique<Golden>(GetParam().tiny);
    cells_ = golden_->file().values<int>("mtp.cells");
    load({});
  }

  /// The trunk's rows are judged too.
  void TearDown() override {
    if (!golden_ || IsSkipped()) return;
    OnEachCase::TearDown();
    ASSERT_FALSE(errors_.empty());
    std::ranges::sort(errors_);
    if (exact()) {
      EXPECT_LT(errors_.back(), 1e-4);
    } else if (GetParam().tiny.quantised) {
      EXPECT_LT(errors_[errors_.size() / 2], 0.06);
    } else {
      EXPECT_LT(errors_.back(), 0.01);
    }
  }

  void load(const std::vector<int>& splits) {
    const auto& [tiny, backend] = GetParam();
    const std::filesystem::path path = path_of(tiny).value();
    const std::filesystem::path draft = tiny.external ? path.parent_path() / "mtp-tiny-qwen4exp-F16.gguf" : path;
    model_ = std::make_unique<TestModel>(path, backend, splits, TestModel::kMemoryBytes, draft);
  }

  bool exact() const { return GetParam().backend.kind == Backend::Kind::kReference; }

  /// The logits of each step of a draft that follows the text's next token, and then `guesses`.
  std::vector<Logits> draft(Sequence& sequence, const Tokens& guesses = {}) {
    std::vector<Logits> steps;
    model().draft(sequence, golden_->tokens(sequence.length(), 1).front(),
                  [&](const TokenChoice& guess, std::span<const float> logits) {
                    expect_likeliest(guess, logits);
                    steps.emplace_back(logits.begin(), logits.end());
                    return steps.size() <= guesses.size() ? std::optional(guesses[steps.size() - 1]) : std::nullopt;
                  });
    return steps;
  }

  void note(const Logits& logits, const char* tensor, std::size_t row) {
    const auto expected = golden_->file().values<float>(tensor);
    errors_.push_back(relative_error(logits, std::span(expected).subspan(row * logits.size(), logits.size())));
  }

  /// Drafts, and compares the first step, unless it rests on a choice that only FP32 can be trusted to make.
  void check_draft(Sequence& sequence, const Tokens& guesses = {}) {
    const std::size_t row = sequence.length() - 1 - cells_.front();
    const Logits first = draft(sequence, guesses).at(0);
    if (exact() || golden_->file().values<float>("mtp.margin").at(row) >= 0.01) note(first, "mtp.logits", row);
  }

  void read_to_cell(Sequence& sequence, int cell) { golden_->read(model(), sequence, cell + 1 - sequence.length()); }

  std::vector<int> cells_;
  std::vector<double> errors_;
};

INSTANTIATE_TEST_SUITE_P(Native, DraftCells,
                         ::testing::ValuesIn(native_cases({kFlash, kQuantisedFlash, kMixture, kDense})),
                         ::testing::PrintToStringParamName());

TEST_P(DraftCells, MatchOneByOne) {
  Sequence sequence = model().start();
  for (const int cell : cells_) {
    read_to_cell(sequence, cell);
    check_draft(sequence);
  }
}

TEST_P(DraftCells, MatchAfterAnyNumberOfAcceptedGuesses) {
  Sequence sequence = model().start();
  read_to_cell(sequence, cells_.front());
  for (const int kept : {1, 2, 3, 4, 5, 1, 7, kNarrowRows}) {  // so the cuts fall at every place in a block
    check_draft(sequence, {9, 8, 7, 6, 5});
    const std::span<const TokenId> right = golden_->tokens(sequence.length(), kept);
    Tokens window(right.begin(), right.end());
    window.resize(std::min(kept + 5, kNarrowRows), 11);
    const TokenRun run{&sequence, window, LogitRows::kAll};
    const int start = sequence.length();
    const LogitsSink note_kept = [&](int, int row, std::span<float> logits) {
      if (row < kept) golden_->note(start + row, logits);
    };
    model().forward({&run, 1}, note_kept, {.tentative = true});
    model().rewind(sequence, kept);
  }
  check_draft(sequence);
}

TEST_P(DraftCells, KeepUpInBatchesWithoutDraftsOrLogits) {
  std::array sequences = {model().start(), model().start()};
  auto& [a, b] = sequences;
  for (const auto& [rows_of_a, rows_of_b] : {std::pair{1, 40}, {9, 2}, {9, 1}, {17, 3}, {120, 110}, {2, 1}}) {
    golden_->forward(model(), std::array{golden_->next(a, rows_of_a, LogitRows::kNone),
                                         golden_->next(b, rows_of_b, LogitRows::kNone)});
  }
  while (a.length() < cells_.back() - 10) {
    golden_->forward(model(), std::array{golden_->next(a, 1), golden_->next(b, 1)});
  }
  for (int i = 0; i < 5; ++i) {
    for (Sequence& sequence : sequences) {
      check_draft(sequence);
      golden_->read(model(), sequence, 1);
    }
  }
}

TEST_P(DraftCells, GoOnFromACheckpointThatAnotherSequenceHasLeft) {
  load({1});
  for (const int length : {2 * kPageTokens, 2 * kPageTokens + 1, 150}) {
    Sequence first = model().start();
    golden_->read(model(), first, length - 3);
    golden_->read(model(), first, 3);
    const Checkpoint checkpoint = model().save(first);
    const auto stray = [&](Sequence& sequence) {
      const Tokens others(20, 13);
      const TokenRun run{&sequence, others, LogitRows::kNone};
      model().forward({&run, 1}, {});
    };

    Sequence second = model().resume(checkpoint);
    read_to_cell(second, cells_.front());
    stray(first);
    Sequence third = model().resume(checkpoint);
    read_to_cell(third, cells_.front() + 2);
    // Int8 rounding turns a choice in one cell of five, whichever way the misses fall, so a median needs many cells.
    for (int turn = 0; turn < 16; ++turn) {
      Sequence& sequence = turn % 2 == 0 ? second : third;
      golden_->read(model(), sequence, 3);
      check_draft(sequence);
    }
  }
}

TEST_P(DraftCells, GoOnFromTheirPartsAtEveryResidue) {
  load({1});
  Sequence original = model().start();
  read_to_cell(original, cells_.front());
  for (int residue = 0; residue < kBlockTokens; ++residue) {
    const Checkpoint saved = model().save(original);
    const std::string part = model().encode(saved, 0);
    Sequence restored = model().resume(model().decode(saved.length(), part));
    check_draft(restored);
    golden_->read(model(), restored, 3);
    EXPECT_THROW(model().decode(saved.length(), part.substr(1)), Error);
    EXPECT_THROW(model().decode(saved.length() + 1, part), Error);
    golden_->read(model(), original, 1);
  }
}

class DraftChains : public DraftCells {};

INSTANTIATE_TEST_SUITE_P(Native, DraftChains,
                         ::testing::ValuesIn(native_cases({kFlash, kQuantisedFlash, kMixture, kDense})),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(
    Emulated, DraftChains,
    ::testing::Values(Case{kQuantisedFlash, {Backend::Kind::kCard, CardKind::kEmulatedNvidia, Backend::Cached::kSome}},
                      Case{kMixture, {Backend::Kind::kCard, CardKind::kEmulatedRdna3, Backend::Cached::kNone}}),
    ::testing::PrintToStringParamName());

TEST_P(DraftChains, GoOnFromMarksInsideARunAtEveryResidue) {
  load({1});
  Sequence other = model().start(), marked = model().start();
  const int first = cells_.front() + 1;
  golden_->read(model(), marked, first - 30);
  const std::array marks = {1, 30, 31, 32, 33, 52};
  TokenRun run = golden_->next(marked, 53, LogitRows::kLast);
  run.marks = marks;
  golden_->forward(model(), std::array{golden_->next(other, 3), run});
  const std::vector<Checkpoint> checkpoints = model().take_marks(marked);
  ASSERT_EQ(checkpoints.size(), marks.size());
  check_draft(marked);
  for (std::size_t i = 0; i < marks.size(); ++i) {
    Sequence resumed = model().resume(checkpoints[i]);
    ASSERT_EQ(resumed.length(), first - 30 + marks[i]);
    if (resumed.length() >= first) check_draft(resumed);
    golden_->forward(model(), std::array{golden_->next(resumed, 4)});
  }
}

TEST_P(DraftChains, AreTheSameForSequencesInStep) {
  const auto cells = golden_->file().values<int>("mtp.chain_cells");
  const auto tokens = golden_->file().values<TokenId>("mtp.chain_tokens");
  // Together, more residuals wait than a narrow pass has rows.
  const std::array waiting = {9, 1, 12};
  std::array<Sequence, 3> sequences = {model().start(), model().start(), model().start()};
  std::vector<DraftStart> starts;
  std::vector<std::vector<Logits>> alone;
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    const std::size_t chain = i % cells.size();
    golden_->forward(model(), std::array{golden_->next(sequences[i], cells[chain] + 1 - waiting[i], LogitRows::kLast)});
    read_to_cell(sequences[i], cells[chain]);
    Sequence twin = model().resume(model().save(sequences[i]));
    note(alone.emplace_back(draft(twin, {tokens[chain], 7})).at(1), "mtp.chain_logits", chain);
    starts.push_back({&sequences[i], golden_->tokens(cells[chain] + 1, 1).front()});
  }
  std::size_t step = 0;
  model().guess(starts, [&](std::span<TokenChoice> guesses) {
    for (std::size_t i = 0; i < guesses.size(); ++i) {
      if (!GetParam().tiny.quantised || exact()) expect_likeliest(guesses[i], alone[i][step]);
      guesses[i].token = step == 0 ? tokens[i % cells.size()] : 7;
    }
    return ++step < 3;
  });
  EXPECT_EQ(step, 3);
  for (Sequence& sequence : sequences) {
    golden_->read(model(), sequence, 1);
    check_draft(sequence);
  }
}

TEST_P(DraftChains, GuessTheLikeliestOfTheirShortlist) {
  if (const std::optional<std::string> reason = why_runs_differ(GetParam())) GTEST_SKIP() << *reason;
  const int vocabulary = model().config().vocabulary, markers = vocabulary - kTileRows;
  ASSERT_LE(vocabulary, 256 * kTileRows);
  Sequence original = model().start();
  golden_->read(model(), original, cells_.front());
  for (int eighths = 1; eighths < Shortlist::kWhole; ++eighths) {
    golden_->read(model(), original, 1);
    const Checkpoint checkpoint = model().save(original);
    Sequence whole = model().resume(checkpoint), listed = model().resume(checkpoint);
    std::vector<Logits> steps = draft(whole, {7, 8});
    std::size_t step = 0;
    const DraftStart start{&listed, golden_->tokens(listed.length(), 1).front(), eighths};
    model().guess({&start, 1}, [&](std::span<TokenChoice> guesses) {
      Logits& logits = steps[step];
      std::fill(logits.begin() + ceil_div(markers * eighths, 8), logits.begin() + markers, -INFINITY);
      expect_likeliest(guesses.front(), logits);
      guesses.front().token = static_cast<TokenId>(7 + step);
      return ++step < steps.size();
    });
  }
  Sequence judged = model().start();
  read_to_cell(judged, cells_.front());
  check_draft(judged);
}

class ParkedDrafts : public DraftCells {};

INSTANTIATE_TEST_SUITE_P(Cards, ParkedDrafts,
                         ::testing::Values(Case{kFlash, {Backend::Kind::kCard, CardKind::kReal}},
                                           Case{kQuantisedFlash, {Backend::Kind::kCard, CardKind::kEmulatedNvidia}}),
                         ::testing::PrintToStringParamName());

TEST_P(ParkedDrafts, AreThoseOfASequenceThatNeverLeftAtEveryResidue) {
  load({1});
  const auto go_on = [&](Sequence& sequence) {
    std::vector<Logits> seen = draft(sequence);
    model().forward(std::array{golden_->next(sequence, 2)}, [&](int /*run*/, int /*row*/, std::span<float> logits) {
      seen.emplace_back(logits.begin(), logits.end());
    });
    return seen;
  };
  std::vector<Checkpoint> checkpoints;
  std::vector<std::vector<Logits>> expected;
  {
    Sequence original = model().start();
    golden_->read(model(), original, kPageTokens - 2);
    for (int residue = 0; residue < kBlockTokens; ++residue) {  // across a page's edge
      golden_->read(model(), original, 1);
      Sequence stayed = model().resume(checkpoints.emplace_back(model().save(original)));
      expected.push_back(go_on(stayed));
    }
    model().park(SIZE_MAX);  // all but what the original still has
    read_to_cell(original, cells_.front());
    check_draft(original);
  }
  for (int residue = 0; residue < kBlockTokens; ++residue) {
    EXPECT_EQ(model().park(SIZE_MAX).stranded_bytes, 0);
    {
      Sequence other = model().start();  // writes over what was given up
      const Tokens others(3, 13);
      model().forward(std::array{TokenRun{&other, others, LogitRows::kNone}}, {});
    }
    EXPECT_GT(Model::parked_bytes(checkpoints[residue]), 0);
    if (residue % 2 == 1) {  // by way of its parts, as from a disk
      const Checkpoint parked = checkpoints[residue];
      checkpoints[residue] = model().decode(parked.length(), model().encode(parked, 0));
      model().park(SIZE_MAX);
    }
    Sequence returned = model().resume(checkpoints[residue]);
    EXPECT_EQ(Model::parked_bytes(checkpoints[residue]), 0);
    const std::vector<Logits> got = go_on(returned);
    ASSERT_EQ(got.size(), 3);
    for (std::size_t row = 0; row < got.size(); ++row)
      EXPECT_LT(relative_error(got[row], expected[residue][row]), 1e-4) << residue;
  }
}

TEST_P(DraftChains, MatchInTheirSecondStep) {
  const auto cells = golden_->file().values<int>("mtp.chain_cells");
  const auto tokens = golden_->file().values<TokenId>("mtp.chain_tokens");
  Sequence shown = model().start();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    read_to_cell(shown, cells[i]);
    const std::vector<Logits> steps = draft(shown, {tokens[i]});
    note(steps.at(1), "mtp.chain_logits", i);
    EXPECT_TRUE(draft(shown).empty()) << "nothing has been read since the last draft";
  }
}

/// The fixtures' prompts are shorter than a slice.
TEST(DraftSlices, GiveWhatNarrowPassesGive) {
  TestModel model(*path_of(kDense), {}, {}, TestModel::kMemoryBytes, path_of(kDense));
  Tokens text(8 * kCellSliceRows + 21);
  for (int i = 0; i < std::ssize(text); ++i) text[i] = i * i % 359;
  const auto draft_after_runs_of = [&](std::size_t rows) {
    Sequence sequence = model->start();
    for (std::size_t first = 0; first < text.size(); first += rows) {
      const TokenRun run{&sequence, std::span(text).subspan(first, std::min(rows, text.size() - first)),
                         LogitRows::kNone};
      model->forward({&run, 1}, {});
    }
    Logits result;
    model->draft(sequence, 5, [&](const TokenChoice& /*guess*/, std::span<const float> logits) {
      result.assign(logits.begin(), logits.end());
      return std::nullopt;
    });
    return result;
  };
  const Logits expected = draft_after_runs_of(kNarrowRows);
  EXPECT_LT(relative_error(draft_after_runs_of(kCellSliceRows + 5), expected), 1e-4);
  EXPECT_LT(relative_error(draft_after_runs_of(text.size()), expected), 1e-4);
}

}  // namespace
}  // namespace varve::testing
