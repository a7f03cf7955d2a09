#include "gpu/twins.h"

namespace varve::testing {
namespace {

class Recordings : public Twins {
 protected:
  /// Whether a pass of so many launches had to be recorded.
  bool records(std::uint64_t key, int launches) {
    auto* const values = reinterpret_cast<float*>(card_memory_.data());
    bool issued = false;
    const auto issue = [&] {
      for (int i = 0; i < launches; ++i) card().copy_rows({1, 4, 1, nullptr, values, values + 4});
      issued = true;
    };
    card().run({issue, key}, {});
    return issued;
  }
};
VARVE_ON_EACH_CARD(Recordings);

TEST_P(Recordings, OfASmallModelGiveWayTooTheLeastRecentFirst) {
  for (std::uint64_t key = 1; key <= 100; ++key) {
    EXPECT_TRUE(records(key, 2));
    EXPECT_EQ(records(0, 2), key == 1);
  }
  EXPECT_FALSE(records(40, 2));
  EXPECT_TRUE(records(30, 2));
}

TEST_P(Recordings, OfADrafterCountForLittleBesideTheTrunks) {
  records(0, 20);
  for (std::uint64_t key = 1; key <= 100; ++key) records(key, 2);
  EXPECT_FALSE(records(0, 20));
  EXPECT_FALSE(records(1, 2));
}

}  // namespace
}  // namespace varve::testing
