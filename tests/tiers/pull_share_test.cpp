#include "ops/pull_share.h"

#include <gtest/gtest.h>

#include "tiers/layer_gap.h"

namespace varve {
namespace {

/// Plays a layer out in microseconds, and takes pulls from the host for as long as the link is the quicker with one.
int pulls_by_the_clock(int misses, double pull_us, double compute_us, double busy_us) {
  int pulls = 0;
  for (double link_free = busy_us; pulls < misses; ++pulls) {
    link_free += pull_us;
    if (link_free > (misses - pulls + 0.5) * compute_us) break;
  }
  return pulls;
}

TEST(PullShare, PullsWhatTheLinkBringsSoonerThanTheHostWould) {
  constexpr double kComputeUs = 61.3;
  for (const double pull_us : {41, 83, 173, 347}) {
    for (const double backlog : {0.0, 0.3, 0.8, 1.0}) {
      const PullShare share{static_cast<float>(kComputeUs / (kComputeUs + pull_us)), static_cast<float>(backlog)};
      for (int misses = 0; misses <= 24; ++misses) {
        EXPECT_EQ(share.pulls_among(misses), pulls_by_the_clock(misses, pull_us, kComputeUs, backlog * pull_us))
            << misses << " misses, " << pull_us << " us a pull, " << backlog << " behind";
      }
    }
  }
}

TEST(PullShare, ALinkWithoutAShareIsGivenNothing) { EXPECT_EQ((PullShare{0, 1}.pulls_among(9)), 0); }

struct LayerGapTest : ::testing::Test {
  void serve(int bank, int asked_us, int answered_us) {
    const auto at = [](int us) { return LayerGap::Clock::time_point(std::chrono::microseconds(us)); };
    gap.note_misses(bank, at(asked_us), at(answered_us));
  }

  LayerGap gap;
};

TEST_F(LayerGapTest, IsTheShortestOfTheLastPass) {
  serve(0, 0, 100);
  serve(1, 500, 600);
  serve(2, 680, 900);
  serve(3, 1100, 1200);
  gap.end_pass();
  EXPECT_DOUBLE_EQ(gap.seconds(), 80e-6);

  serve(5, 2000, 2100);
  serve(6, 2250, 2300);
  gap.end_pass();
  EXPECT_DOUBLE_EQ(gap.seconds(), 150e-6);
}

TEST_F(LayerGapTest, SpansNeitherAnotherLayerNorTwoPasses) {
  serve(0, 0, 100);
  serve(2, 300, 400);
  gap.end_pass();
  serve(3, 410, 500);
  gap.end_pass();
  EXPECT_GT(gap.seconds(), 1);

  serve(0, 1000, 1100);
  serve(1, 1190, 1200);
  gap.end_pass();
  serve(7, 1300, 1400);
  gap.end_pass();
  EXPECT_DOUBLE_EQ(gap.seconds(), 90e-6);
}

}  // namespace
}  // namespace varve
