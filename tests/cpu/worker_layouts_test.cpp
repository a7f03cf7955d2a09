#include "cpu/worker_layouts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "cpu/worker_timing.h"

namespace varve::cpu {
namespace {

WorkerLayout cpus_from(int first, int count) {
  WorkerLayout cpus(count);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

/// As Linux numbers them: second threads after all first ones.
std::vector<Core> processor(int cores, int per_cache, int per_node, bool smt) {
  std::vector<Core> all;
  for (int cpu = 0; cpu < cores; ++cpu)
    all.push_back({cpu, true, cpu / per_node, cpu / per_cache, smt ? cores + cpu : -1});
  return all;
}

std::set<std::size_t> sizes_of(const std::vector<WorkerLayout>& layouts) {
  std::set<std::size_t> sizes;
  for (const WorkerLayout& layout : layouts) sizes.insert(layout.size());
  return sizes;
}

TEST(WorkerLayouts, EfficiencyCoresJoinOnlyAfterAllPerformanceCores) {
  std::vector<Core> cores = processor(24, 24, 24, false);
  for (Core& core : cores) core.performance = core.cpu >= 16;
  const std::vector<WorkerLayout> layouts = worker_layouts(cores, 8, {});
  EXPECT_EQ(layouts.front(), cpus_from(16, 8));
  EXPECT_EQ(sizes_of(layouts), (std::set<std::size_t>{6, 7, 8, 12, 18, 23, 24}));
  EXPECT_EQ(spread_workers(cores, 10, {}), (WorkerLayout{16, 17, 18, 19, 20, 21, 22, 23, 0, 1}));
}

TEST(WorkerLayouts, FewCoresTakeTurnsAmongCachesAndMayUseSecondThreads) {
  const std::vector<Core> cores = processor(6, 3, 6, true);
  EXPECT_EQ(worker_layouts(cores, 6, {}),
            (std::vector<WorkerLayout>{
                {0, 3, 1, 4, 2, 5}, {0, 3, 1, 4, 2}, {0, 3, 1, 4}, {0, 3, 1, 4, 2, 5, 9, 7, 10, 8, 11}}));
  EXPECT_EQ(spread_workers(cores, 12, {}).back(), -1);
  EXPECT_EQ(worker_layouts(processor(2, 2, 2, false), 2, {}).size(), 1U);
}

TEST(WorkerLayouts, ManyCoresAreTriedByHalfAndBySocket) {
  EXPECT_EQ(sizes_of(worker_layouts(processor(18, 18, 18, true), 18, {})), (std::set<std::size_t>{4, 9, 13, 17, 18}));

  const std::vector<WorkerLayout> layouts = worker_layouts(processor(40, 20, 20, true), 32, 1);
  for (const int threads : {8, 10, 20}) EXPECT_EQ(std::ranges::count(layouts, cpus_from(20, threads)), 1) << threads;
  EXPECT_EQ(spread_workers(processor(40, 20, 20, true), 4, {}), (WorkerLayout{0, 20, 1, 21}));
}

TEST(WorkerLayouts, SocketsShareOneTeamUnlessEachHasACardAndEnoughCores) {
  const std::vector<Core> cores = processor(40, 20, 20, true);
  EXPECT_EQ(form_teams(cores, 32, {0, 1}).size(), 2U);
  const auto only_team = [](const std::vector<Team>& teams) {
    EXPECT_EQ(teams.size(), 1U);
    return std::tuple(teams[0].home.value_or(-1), static_cast<int>(teams[0].cores.size()), teams[0].threads);
  };
  EXPECT_EQ(only_team(form_teams(cores, 32, {1})), std::tuple(1, 40, 32));
  EXPECT_EQ(only_team(form_teams(cores, 32, {std::nullopt, 1})), std::tuple(-1, 40, 32));
  EXPECT_EQ(only_team(form_teams(cores, 8, {0, 1})), std::tuple(-1, 40, 8));
  EXPECT_EQ(only_team(form_teams(std::span(cores).first(22), 22, {0, 1})), std::tuple(-1, 22, 22));  // by a mask
}

TEST(WorkerLayouts, TheUsualOneStaysUnlessAnotherIsClearlyFaster) {
  const std::vector<WorkerLayout> layouts = {cpus_from(0, 8), cpus_from(0, 4), cpus_from(0, 7), cpus_from(0, 15)};
  EXPECT_EQ(best_layout(layouts, std::vector{100.0, 95.0, 92.0, 93.0}), 0U);
  EXPECT_EQ(best_layout(layouts, std::vector{100.0, 70.0, 80.0, 120.0}), 1U);
  EXPECT_EQ(best_layout(layouts, std::vector{100.0, 70.0, 72.0, 120.0}), 2U);
}

TEST(WorkerLayouts, EachIsTimed) {
  const LayoutTimes times =
      time_layouts(std::vector<WorkerLayout>{{usable_cores().front().cpu}, {-1, -1}}, {}, best_instruction_set());
  ASSERT_EQ(times.seconds.size(), 2U);
  for (const double seconds : times.seconds) EXPECT_GT(seconds, 0);
}

}  // namespace
}  // namespace varve::cpu
