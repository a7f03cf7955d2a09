#include "engine/core_sharing.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace varve {
namespace {

using Cores = std::vector<int>;
using Shares = std::vector<Cores>;

const Cores kSix = {0, 1, 2, 3, 4, 5};

TEST(CoreClaims, AreMetInTurns) {
  const auto deal = [](const std::vector<CoreClaim>& claims) { return deal_cores(claims); };
  EXPECT_EQ(deal({{6, kSix}, {6, kSix}}), (Shares{{0, 2, 4}, {1, 3, 5}}));
  EXPECT_EQ(deal({{1, kSix}, {6, kSix}}), (Shares{{0}, {1, 2, 3, 4, 5}}));
  EXPECT_EQ(deal({{3, kSix}, {3, {3, 4, 5, 0, 1, 2}}}), (Shares{{0, 1, 2}, {3, 4, 5}})) << "each has its own socket";
  EXPECT_EQ(deal({{1, {0}}, {1, {0}}}), (Shares{{0}, {}}));
}

TEST(CoreClaims, CountOnlyWhileTheyAreHeld) {
  const testing::TemporaryFolder folder;
  std::optional<PostedClaim> first(std::in_place, folder / "cores", CoreClaim{6, kSix});
  EXPECT_EQ(first->share(), std::nullopt);
  const PostedClaim second(folder / "cores", {2, kSix});
  EXPECT_EQ(first->share(), (Cores{0, 2, 4, 5}));
  EXPECT_EQ(second.share(), (Cores{1, 3}));
  first.reset();
  EXPECT_EQ(second.share(), std::nullopt) << "its file is still there";
  first.emplace(folder / "cores", CoreClaim{1, {1}});
  EXPECT_EQ(second.share(), (Cores{0, 2}));
}

TEST(CoreSharing, KeepsWhatIsGrantedOfALayoutAndFillsItUp) {
  const auto core = [](int cpu) { return Core{.cpu = cpu, .performance = true, .sibling = cpu + 8}; };
  const std::vector<Core> granted = {core(1), core(3), core(6)};
  EXPECT_EQ(layouts_within({{0, 1, 2, 3}}, granted), (Shares{{1, 3, 6}}));
  EXPECT_EQ(layouts_within({{0, 1, 2, 3, 9, 10, 11, -1}}, granted), (Shares{{1, 3, 9, 11, 6}}));
  EXPECT_EQ(layouts_within({{0}, {2, 3}}, granted), (Shares{{1}, {3, 6}}));
  EXPECT_EQ(layouts_within({{0, 1}}, {}), (Shares{{}}));
}

}  // namespace
}  // namespace varve
