#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "kernels/probes.h"
#include "support/cards.h"

namespace varve::gpu {
namespace {

class Primitives : public testing::OnEachCard {
 protected:
  ScalarReport report_on(const ScalarCase& scalar_case) {
    ProbeScalarsArgs args{.reports = card().allocate<ScalarReport>(32)};
    args.cases[21] = scalar_case;
    card().run([&](Queue& queue) { queue.launch(kProbeScalars, {}, 0, args); });
    return card().download(args.reports, 32)[21];
  }
};
VARVE_ON_EACH_CARD(Primitives);

TEST_P(Primitives, LanesExchangeWithinTheirWarp) {
  constexpr int kThreads = 2 * 3 * 2 * kProbeThreads;
  std::vector<int32_t> values(kThreads);
  for (int i = 0; i < kThreads; ++i) values[i] = i * 7919 % 1009 - 700;
  const ProbeLanesArgs args{card().upload(values), card().upload(std::vector{0}),
                            card().allocate<LaneReport>(kThreads)};
  card().run([&](Queue& queue) { queue.launch(kProbeLanes, {2, 3, 2}, 0, args); });

  const std::vector<LaneReport> reports = card().download(args.reports, kThreads);
  std::vector<int> arrivals;
  for (int i = 0; i < kThreads; ++i) {
    const auto group = [&](int lanes) { return std::span(values).subspan(i / lanes * lanes, lanes); };
    uint32_t votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= uint32_t{group(32)[lane] % 3 == 0} << lane;
    ASSERT_EQ(reports[i].from_lane_five, group(32)[5]);
    ASSERT_EQ(reports[i].from_opposite, group(32)[31 - i % 32]);
    ASSERT_EQ(reports[i].sum_of_eight, std::reduce(group(8).begin(), group(8).end()));
    ASSERT_EQ(reports[i].warp_total, std::reduce(group(32).begin(), group(32).end()));
    ASSERT_EQ(reports[i].warp_highest, std::ranges::max(group(32)));
    ASSERT_EQ(reports[i].highest_of_four, std::ranges::max(group(4)));
    ASSERT_EQ(reports[i].multiples_of_three, votes);
    arrivals.push_back(reports[i].arrival);
  }
  std::ranges::sort(arrivals);
  for (int i = 0; i < kThreads; ++i) ASSERT_EQ(arrivals[i], i);
}

TEST_P(Primitives, WorkOnBytesAndBits) {
  const ScalarReport report = report_on({.a = 0x80ff7f10, .b = 0x8002fd03, .c = 0xabcd5370});
  EXPECT_EQ(report.dot, 1000 + 16 * 3 + 127 * -3 + -1 * 2 + -128 * -128);
  EXPECT_EQ(report.permuted, 0xfd808010);
  EXPECT_EQ(report.selected, 0x80025370);
  EXPECT_EQ(report.upper, 0xabcd);
  EXPECT_EQ(report.ones, 17);
  EXPECT_EQ(report.first_one, 4);
  EXPECT_EQ(report_on({}).first_one, -1);
}

TEST_P(Primitives, HalvesRoundToEvenAndSaturate) {
  EXPECT_EQ(report_on({.x = 2049.0f}).packed, 0xe8006800);
  EXPECT_EQ(report_on({.x = 2051.0f}).packed, 0xe8026802);
  EXPECT_EQ(report_on({.x = 1e9f}).packed, 0xfbff7bff);
  EXPECT_EQ(report_on({.x = -65520.0f}).half, 0xfbff);
  EXPECT_EQ(report_on({.x = 0x1p-24f}).half, 0x0001);
}

TEST_P(Primitives, PairsOfHalvesWorkSideBySide) {
  const ScalarReport report = report_on({.a = 0xc0003e00, .b = 0x42004000, .c = 0x3c003800});  // -2 1.5, 3 2, 1 0.5
  EXPECT_EQ(report.low_half, 1.5f);
  EXPECT_EQ(report.high_half, -2.0f);
  EXPECT_EQ(report.sum, 0x3c004300);
  EXPECT_EQ(report.product, 0xc6004200);
  EXPECT_EQ(report.fma, 0xc5004300);
}

TEST_P(Primitives, FunctionsAreAccurate) {
  for (const double x : {-20.0f, -2.5f, -1e-9f, 3e-6f, 0.5f, 3.5f, 30.0f}) {
    const ScalarReport report = report_on({.x = static_cast<float>(x)});
    EXPECT_NEAR(report.exponential / std::exp(x), 1, 4e-6) << x;
    EXPECT_NEAR(report.log_one_plus / std::log1p(std::abs(x)), 1, 1e-6) << x;
    EXPECT_NEAR(report.inverse_root * std::sqrt(std::abs(x)), 1, 1e-6) << x;
    EXPECT_NEAR(report.silu * (1 + std::exp(-x)) / x, 1, 4e-6) << x;
    EXPECT_EQ(report.rounded, std::nearbyint(x)) << x;
  }
}

TEST_P(Primitives, GatesSurviveHugeInputs) {
  EXPECT_EQ(report_on({.x = -3e38f}).silu, 0.0f);
  EXPECT_EQ(report_on({.x = -3e38f}).sigmoid, 0.0f);
  EXPECT_EQ(report_on({.x = 3e38f}).silu, 3e38f);
}

using Tile = std::vector<float>;

Tile multiplied(const Tile& a, bool a_transposed, const Tile& b, bool b_transposed, float start) {
  Tile sum(256, start);
  for (int m = 0; m < 16; ++m) {
    for (int n = 0; n < 16; ++n) {
      for (int k = 0; k < 16; ++k) {
        sum[m * 16 + n] += a[a_transposed ? k * 16 + m : m * 16 + k] * b[b_transposed ? k * 16 + n : n * 16 + k];
      }
    }
  }
  return sum;
}

TEST_P(Primitives, TilesMultiplyInEitherOrderAndInChains) {
  Tile a(256), b(256);
  for (int i = 0; i < 256; ++i) {  // small enough for the first product to be exact in f16
    a[i] = static_cast<float>(i * 37 % 23 - 11);
    b[i] = static_cast<float>(i * 53 % 19 - 9);
  }
  for (int order = 0; order < 4; ++order) {
    const ProbeProductArgs args{
        card().upload(a),           card().upload(b), order / 2, order % 2, card().allocate<float>(256),
        card().allocate<float>(256)};
    card().run([&](Queue& queue) { queue.launch(kProbeProduct, {}, kProbeProductBytes, args); });
    const Tile expected = multiplied(a, args.a_transposed, b, args.b_transposed, 1);
    EXPECT_EQ(card().download(args.out, 256), expected) << order;
    EXPECT_EQ(card().download(args.chained, 256), multiplied(expected, false, b, args.b_transposed, 0)) << order;
  }
}

bool reverses(testing::TestCard& card, Mistake mistake) {
  constexpr int kPieces = 2 * kProbeThreads;
  constexpr int kValid = 100;
  std::vector<int32_t> input(4 * kValid + 4);
  std::iota(input.begin(), input.end(), 1);
  const ProbeReverseArgs args{card.upload(input), kValid, mistake, card.allocate<int32_t>(4 * kPieces)};
  card.run([&](Queue& queue) { queue.launch(kProbeReverse, {2}, kProbeReverseBytes, args); });
  std::vector<int32_t> expected(4 * kPieces);
  for (int i = 0; i < 4 * kValid; ++i) expected[(i / 4 ^ (kProbeThreads - 1)) * 4 + i % 4] = input[i];
  return card.download(args.out, expected.size()) == expected;
}

TEST_P(Primitives, CopiesLandOnceAwaited) { EXPECT_TRUE(reverses(card(), Mistake::kNone)); }

TEST(Emulator, GivesWrongResultsWithoutAWaitOrABarrier) {
  testing::TestCard card(open_emulator());
  EXPECT_FALSE(reverses(card, Mistake::kNoWaitForCopies));
  EXPECT_FALSE(reverses(card, Mistake::kNoBarrier));
}

TEST(Emulator, NamesTheKernelAndTheRuleItBroke) {
  for (const auto& [mistake, words] : {std::pair{Mistake::kNoAwait, "await_previous"},
                                       {Mistake::kHalfAWarp, "deadlock"},
                                       {Mistake::kSharedOverrun, "past the end of its shared memory"},
                                       {Mistake::kMisalignedCopy, "misaligned"}}) {
    testing::TestCard card(open_emulator());
    try {
      reverses(card, mistake);
      ADD_FAILURE() << "no fault for " << words;
    } catch (const Error& error) {
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, "probe_reverse", error.what());
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, words, error.what());
    }
  }
}

}  // namespace
}  // namespace varve::gpu
