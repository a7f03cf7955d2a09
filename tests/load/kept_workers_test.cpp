#include "engine/kept_workers.h"

#include <gtest/gtest.h>

#include "platform/file.h"
#include "support/files.h"

namespace varve {
namespace {

class KeptWorkers : public ::testing::Test {
 protected:
  /// Whether a start has to time them.
  bool times_them(const std::filesystem::path& state, const std::string& machine = "a processor") {
    bool timed = false;
    const auto time = [&] {
      timed = true;
      return cpu::LayoutTimes{{2, 1}, steady};
    };
    EXPECT_EQ(kept_layout(state, machine, layouts, time), 1U);
    return timed;
  }

  testing::TemporaryFolder folder;
  std::vector<cpu::WorkerLayout> layouts = {{0, 1, 2, 3}, {0, 2}};
  bool steady = true;
};

TEST_F(KeptWorkers, AreTimedOnceForEachMachineAndAffinityMask) {
  EXPECT_TRUE(times_them(folder.path()));
  EXPECT_FALSE(times_them(folder.path()));
  layouts.front().back() = 7;
  EXPECT_TRUE(times_them(folder.path()));
  EXPECT_TRUE(times_them(folder.path(), "another processor"));
  EXPECT_FALSE(times_them(folder.path(), "another processor"));
}

TEST_F(KeptWorkers, ADisturbedTimingIsNotKept) {
  steady = false;
  EXPECT_TRUE(times_them(folder.path()));
  EXPECT_TRUE(times_them(folder.path()));
}

TEST_F(KeptWorkers, ADamagedFileOrAnUnusableFolderCostsOnlyTheTiming) {
  EXPECT_TRUE(times_them(folder.path()));
  const std::filesystem::path file = folder / "workers.txt";
  replace_file(file, read_file(file).substr(0, 40));
  EXPECT_TRUE(times_them(folder.path()));
  EXPECT_FALSE(times_them(folder.path()));
  EXPECT_TRUE(times_them(file));
}

TEST(ChosenWorkers, StayOnTheSocketOfTheirCard) {
  std::vector<Core> cores;
  for (int cpu = 0; cpu < 20; ++cpu) cores.push_back({cpu, true, cpu % 2, cpu % 2});
  Plan plan;
  plan.threads = 16;
  plan.choices = {{"threads", "16", "as asked"}};
  auto layouts = choose_workers(plan, {.threads = 16}, 0, cores, {0, 1});
  EXPECT_EQ(layouts.size(), 2U);
  EXPECT_EQ(layouts[0], (cpu::WorkerLayout{0, 2, 4, 6, 8, 10, 12, 14}));
  EXPECT_EQ(layouts[1], (cpu::WorkerLayout{1, 3, 5, 7, 9, 11, 13, 15}));
  EXPECT_EQ(plan.choices[0].value, "8 + 8");
}

}  // namespace
}  // namespace varve
