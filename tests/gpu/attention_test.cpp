#include "gpu/launch/attention.h"

#include <numeric>

#include "gpu/launch/hot_blocks.h"
#include "ops/device.h"
#include "support/attention_check.h"
#include "support/cards.h"

namespace varve::testing {
namespace {

class CardRig final : public AttentionRig {
 public:
  explicit CardRig(TestCard& card) : card_(card) {}

  void select_blocks(const SelectBlocks& op) override {
    card_.run([&](gpu::Queue& queue) { gpu::select_blocks(queue, op); });
  }
  void attend(const Attend& op) override {
    card_.run([&](gpu::Queue& queue) { gpu::attend(queue, op); });
  }

 private:
  std::uint8_t* put_bytes(const std::vector<std::uint8_t>& bytes) override { return card_.upload(bytes); }
  std::vector<std::uint8_t> get_bytes(const std::uint8_t* memory, std::size_t count) override {
    return card_.download(memory, count);
  }

  TestCard& card_;
};

/// One long sequence, both with its pages on the card and with stubs for most of them.
class StubbedSequence {
 public:
  static constexpr int kPages = 24, kBudget = 32;

  StubbedSequence(TestCard& card, KvType type, int rows)
      : card_(card),
        rig_(card),
        inputs_({.shape = {2, 2, 1, kBudget}, .segments = {{kPages * kPageTokens + 2, rows}}, .type = type}, rig_),
        stubbed_(inputs_.attend) {
    Segment segment = rig_.get(stubbed_.batch.segments, 1).front();
    std::vector<std::uint8_t*> pages = rig_.get(segment.pages, inputs_.page_count());
    std::vector<std::uint8_t*> parts(kPages);
    for (int i = 0; i < kPages; ++i) {
      parts[i] = rig_.put(std::vector<std::uint8_t>(stubbed_.kv.end(true), 0xff));
      if (i > 2 && i != 9) pages[i] = stub_for(inputs_.page(i));
    }
    segment.pages = rig_.put(pages);
    stubbed_.batch.segments = rig_.put(std::vector{segment});
    hot_.use(parts);
  }

  void expect_same_selection() {
    rig_.select_blocks(inputs_.select);
    const std::vector<int> expected = inputs_.blocks();
    SelectBlocks op = inputs_.select;
    op.batch = stubbed_.batch;
    op.blocks = rig_.put(std::vector<int>(expected.size()));
    rig_.select_blocks(op);
    EXPECT_EQ(rig_.get(op.blocks, expected.size()), expected);
  }

  /// For the first `rows`, with blocks that `seed` selects.
  void expect_same_output(int rows, int seed) {
    std::vector<int> every(kPages * kPageBlocks), blocks;
    std::iota(every.begin(), every.end(), 0);
    std::minstd_rand random(seed);
    for (int row = 0; row < rows; ++row) std::ranges::sample(every, std::back_inserter(blocks), kBudget, random);
    const auto output = [&](Attend op, gpu::HotBlocks* hot) {
      const std::size_t floats = std::size_t{kAttentionHeadSize} * op.heads * rows;
      op.batch.rows = rows;
      op.blocks = rig_.put(blocks);
      op.out = rig_.put(std::vector<float>(floats, NAN));
      card_.run([&](gpu::Queue& queue) { gpu::attend(queue, op, hot); });
      return rig_.get(op.out, floats);
    };
    ASSERT_EQ(output(stubbed_, &hot_), output(inputs_.attend, nullptr)) << rows << " rows, seed " << seed;
  }

  void spoil_ram() {
    for (std::uint8_t* frame : frames_) std::fill_n(frame, kPageFrameBytes, 0xff);
  }

 private:
  std::uint8_t* stub_for(const std::vector<Half>& page) {
    const std::span bytes = std::as_bytes(std::span(page));
    std::vector<StubPart> stub(1);
    std::memcpy(stub[0].block_keys, &bytes[stubbed_.kv.block_keys()], sizeof(StubPart::block_keys));
    for (std::size_t at = 0; at < bytes.size(); at += kPageFrameBytes) {
      frames_.push_back(card_.driver().allocate_mapped(kPageFrameBytes));
      std::memcpy(frames_.back(), &bytes[at], std::min(kPageFrameBytes, bytes.size() - at));
      stub[0].frames[at / kPageFrameBytes] = frames_.back();
    }
    return reinterpret_cast<std::uint8_t*>(rig_.put(stub)) + kStubMark;
  }

  TestCard& card_;
  CardRig rig_;
  AttentionInputs inputs_;
  Attend stubbed_;
  std::vector<std::uint8_t*> frames_;
  gpu::HotBlocks hot_{card_.queue()};
};

class Attention : public OnEachCard {
 protected:
  void check(const AttentionCase& c) {
    CardRig rig(card());
    check_attention(rig, c);
  }

  static void check_on_card_of(int compute_units, const AttentionCase& c) {
    TestCard sized(open_card(GetParam(), {.compute_units = compute_units}));
    CardRig rig(sized);
    check_attention(rig, c);
  }
  /// A card with many multiprocessors splits a few rows many ways.
  static void check_on_large_card(const AttentionCase& c) { check_on_card_of(132, c); }
  /// A few dense tiles fill this one.
  static void check_on_small_card(const AttentionCase& c) { check_on_card_of(2, c); }
};
VARVE_ON_EACH_CARD(Attention);

TEST_P(Attention, FirstToken) { check({kTinyAttention, {{0, 1}}}); }
TEST_P(Attention, PromptWithinTheBudget) { check({kTinyAttention, {{0, 35}}}); }
TEST_P(Attention, PromptThatOutgrowsTheBudgetAndAPage) { check({kTinyAttention, {{0, 70}}}); }
TEST_P(Attention, EveryResidueAtTheStart) { check({kTinyAttention, every_residue(0)}); }
TEST_P(Attention, EveryResidueAcrossAPageEdge) { check({{2, 1, 2, 8}, every_residue(61)}); }
TEST_P(Attention, RaggedSegments) { check({kTinyAttention, {{190, 19}, {0, 2}, {1100, 1}, {31, 7}}}); }
TEST_P(Attention, OtherRotarySizes) {
  check({{2, 1, 3, 8, 16}, {{41, 4}}});
  check({{2, 1, 1, 8, 128}, {{42, 4}}});
}

TEST_P(Attention, TiesGoToTheLowerBlock) {
  check({{2, 1, 4, 8}, {{300, 3}}, Ties::kAllZero});
  check({{2, 1, 4, 512}, {{5000, 3}}, Ties::kRepeatedKeys});
}

TEST_P(Attention, PicksFromALongContext) { check({{1, 1, 4, 64}, {{on_real_card() ? 262'142 : 33'003, 2}}}); }

TEST_P(Attention, PicksPagesFirstInAVeryLongContext) {
  check({{1, 1, 1, 600, 64, 64}, {{on_real_card() ? 1'048'571 : 65'725, 4}}});
}

TEST_P(Attention, TiesBetweenPagesGoToTheLowerOne) {
  check({{1, 1, 1, 40, 64, 64}, {{65'700, 1}}, Ties::kRepeatedKeys});
}

TEST_P(Attention, Int8PagesRoundEachGroupByItself) {
  CardRig rig(card());
  check_int8_rounding(rig);
}

TEST_P(Attention, Int8Pages) {
  check({.shape = {2, 1, 2, 8}, .segments = every_residue(61), .type = KvType::kInt8});
  check({.shape = kLlamaAttention, .segments = {{0, 9}, {130, 1}}, .type = KvType::kInt8});
  check({.shape = {4, 2, 0, 0, 64, 128}, .segments = {{62, 5}}, .type = KvType::kInt8});
  check_on_large_card({.shape = kRealAttention, .segments = {{2054, on_real_card() ? 4 : 1}}, .type = KvType::kInt8});
  if (on_real_card()) check({.shape = kRealAttention, .segments = {{4094, 600}}, .type = KvType::kInt8});
}

TEST_P(Attention, StubsChangeNothingAsTheHotBlocksComeAndGo) {
  for (const KvType type : {KvType::kF16, KvType::kInt8}) {
    StubbedSequence sequence(card(), type, kNarrowRows + 1);
    sequence.expect_same_selection();
    for (int seed = 1; const int rows : {4, 1, 8, 4, 11, 4, 4, kNarrowRows + 1, 4, 2}) {
      sequence.expect_same_output(rows, seed++);
    }
  }
}

TEST_P(Attention, HotBlocksAreNotFetchedAgain) {
  StubbedSequence sequence(card(), KvType::kF16, 2);
  sequence.expect_same_output(2, 1);
  sequence.expect_same_output(2, 2);
  sequence.spoil_ram();
  sequence.expect_same_output(2, 1);
}

TEST_P(Attention, ScoresInSlicesWhenTheContextMayBeLong) {
  check({.shape = {2, 1, 4, 8}, .segments = {{100, 21}, {50, 14}}, .context_bound = 1 << 22});
}

TEST_P(Attention, RealShapesAsTheyPassTheBudget) { check_on_large_card({kRealAttention, {{2049, 4}}}); }
TEST_P(Attention, RealShapesPastTheBudget) { check({kRealAttention, {{4094, on_real_card() ? 600 : 2}}}); }
TEST_P(Attention, SplitsWithNothingToRead) {
  check_on_large_card({.shape = kRealAttention, .segments = {{2, 1}, {70, 1}}, .context_bound = 4096});
}

TEST_P(Attention, DenseTokensShareATile) {
  check({{8, 2, 0, 0}, {{0, 67}, {30, 5}, {127, 1}}});
  check({{12, 2, 0, 0}, {{61, 5}, {0, 3}}});
  check({{16, 1, 0, 0}, {{31, 2}}});
}

TEST_P(Attention, DenseTokensDifferInWhichSplitsTheySee) { check_on_large_card({{4, 1, 0, 0}, {{4094, 4}}}); }

TEST_P(Attention, LongDenseRunsShareAStep) {
  check({{6, 1, 0, 0}, {{61, 37}, {3, 1}}});
  check({{5, 1, 0, 0}, {{0, 40}}});
  check({.shape = {16, 2, 0, 0}, .segments = {{90, 17}}, .type = KvType::kInt8});
  check_on_large_card({{6, 1, 0, 0}, {{190, 17}, {0, 2}}});  // in splits, of which some have nothing to read
  if (on_real_card()) check({{24, 4, 0, 0}, {{3000, 300}}});
}

TEST_P(Attention, TokensWithinTheBudgetShareAStep) {
  check_on_small_card({{12, 1, 2, 8}, {{0, 50}}});  // the budget ends inside a tile
  check_on_small_card({{12, 1, 2, 8}, {{3, 40}}});  // and between two
  check_on_small_card({.shape = {16, 2, 2, 8}, .segments = {{5, 20}, {36, 2}, {30, 9}}, .type = KvType::kInt8});
  if (on_real_card()) check({kRealAttention, {{1400, 700}}});
}

TEST_P(Attention, LlamaShapes) { check({kLlamaAttention, {{0, 70}, {300, 1}}}); }
TEST_P(Attention, SmallHeadsFollowASelection) { check({{4, 2, 4, 8, 32, 64}, {{61, 5}}}); }

TEST_P(Attention, EveryKindOfHead) {
  for (const AttentionShape& shape : every_kind_of_head()) {
    check({shape, {{0, 3}, {30, 6}}});
    check_on_large_card({shape, {{150, 2}}});  // in splits
  }
}

TEST_P(Attention, RefusesShapesThatNoTileHolds) {
  EXPECT_THROW(check({{17, 1, 0, 0}, {{0, 1}}}), Error);
  EXPECT_THROW(check({{2, 1, 4, 2049}, {{0, 1}}}), Error);
  EXPECT_THROW(check({{2, 1, 5, 8}, {{0, 1}}}), Error);
  EXPECT_THROW(check({{2, 1, 4, 8, 12}, {{0, 1}}}), Error);
}

}  // namespace
}  // namespace varve::testing
