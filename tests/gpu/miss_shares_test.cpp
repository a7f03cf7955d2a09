#include "gpu/experts/miss_shares.h"

#include <gtest/gtest.h>

#include <vector>

namespace varve::gpu {
namespace {

using enum MissShares::Batch;

std::size_t for_host(const MissShares& shares, const std::vector<int>& rows, float link_share, double backlog = 0) {
  return shares.for_host(
      {.rows = rows, .backlog = backlog, .row_return = 0, .link_share = link_share, .most_host_rows = 4096});
}

TEST(MissShares, FollowTheRatesForExpertsOfOneRow) {
  const std::vector<int> rows(1000, 1);
  EXPECT_NEAR(for_host({}, rows, 0.5F), 500, 2);
  EXPECT_NEAR(for_host({}, rows, 0.1F), 900, 2);
  EXPECT_NEAR(for_host({}, rows, 0.5F, 200), 600, 2);
  EXPECT_EQ(for_host({}, rows, 1), 0U);
}

TEST(MissShares, LeaveBusyExpertsToTheLinkAndBoundTheHostsRows) {
  EXPECT_EQ(for_host({}, std::vector<int>(10, 300), 0.5F), 0U);
  EXPECT_EQ(for_host({}, std::vector<int>(100, 1000), 1e-6F), 4U);
}

TEST(MissShares, SettleWhereBothReallyFinishTogether) {
  // The rates promise an even split, but the host is three times as slow as that.
  const std::vector<int> rows(400, 1);
  MissShares shares;
  for (int layer = 0; layer < 48; ++layer) {
    const std::size_t computed = for_host(shares, rows, 0.5F);
    shares.learn(kShort, rows.size() - computed < 3 * computed, false);
  }
  EXPECT_NEAR(for_host(shares, rows, 0.5F), 100, 5);
}

TEST(MissShares, OfLongBatchesOweNothingToShortOnesAndSettleInAFewLayers) {
  const std::vector<int> rows(400, 1);
  MissShares shares;
  const auto of_long = [&] {
    return shares.for_host(
        {.rows = rows, .backlog = 0, .row_return = 0, .link_share = 0.5F, .most_host_rows = 4096, .batch = kLong});
  };
  for (int layer = 0; layer < 100; ++layer) shares.learn(kShort, false, false);
  EXPECT_GT(for_host(shares, rows, 0.5F), 300U);
  EXPECT_NEAR(of_long(), 200, 2);

  // The host is twice as slow as promised.
  for (int layer = 0; layer < 8; ++layer) shares.learn(kLong, rows.size() - of_long() < 2 * of_long(), false);
  EXPECT_NEAR(of_long(), 133, 10);
}

TEST(MissShares, SeldomLetTheHostWaitForALinkThatCanGoOn) {
  const std::vector<int> rows(400, 1);
  MissShares shares;
  int waits = 0;
  for (int layer = 0; layer < 500; ++layer) {
    const std::size_t computed = for_host(shares, rows, 0.5F);
    const bool link_was_first = rows.size() - computed < computed;
    shares.learn(kShort, link_was_first, true);
    waits += link_was_first ? 0 : 1;
  }
  EXPECT_NEAR(waits, 100, 10);
}

}  // namespace
}  // namespace varve::gpu
