#include "gpu/experts/slot_table.h"

#include <random>
#include <vector>

#include "support/cards.h"

namespace varve::testing {
namespace {

class SlotTables : public OnEachCard {};
VARVE_ON_EACH_CARD(SlotTables);

TEST_P(SlotTables, ReachTheCardWhetherFewOrManyEntriesChange) {
  constexpr int kExperts = 300;
  const ExpertBank banks[] = {{0, kExperts}, {1, kExperts}};
  gpu::SlotTable table(card().queue(), banks);
  std::vector<std::uint8_t> records(1000);
  std::vector<const std::uint8_t*> expected(kExperts);
  std::minstd_rand random;
  for (const int changes : {0, 1, 700, 10'000, 3}) {
    for (int change = 0; change < changes; ++change) {
      const auto expert = static_cast<int>(random() % kExperts);
      expected[expert] = change % 3 == 1 ? nullptr : &records[random() % records.size()];
      table.set(1, expert, expected[expert]);
    }
    const std::vector<std::uint8_t*> landings(changes % 4, &records[changes % records.size()]);
    table.set_landings(1, landings, {static_cast<float>(changes), 0.5F});
    table.publish();

    EXPECT_EQ(card().download(table.slots_on_card(1), kExperts), expected);
    EXPECT_EQ(card().download(table.slots_on_card(0), kExperts), std::vector<const std::uint8_t*>(kExperts));
    const gpu::Landings offered = card().download(table.landings_on_card(1), 1).front();
    EXPECT_EQ(std::vector(offered.slots, offered.slots + offered.count), landings);
    EXPECT_EQ(offered.share.link_share, changes);
    EXPECT_EQ(offered.share.backlog, 0.5F);
  }
}

}  // namespace
}  // namespace varve::testing
