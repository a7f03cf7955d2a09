#include "cpu/worker_layouts.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace varve::cpu {
namespace {

constexpr int kFewestThreads = 4, kMostThreads = 32;
/// More cores than this draw all that a desktop's memory gives, without their second threads.
constexpr int kMostCoresForSmt = 8;
/// Fewer cores than this are better off with the help of another node's.
constexpr int kFewestOfANode = 8;
constexpr double kClearlyFaster = 1.1, kAsFast = 1.05;

std::vector<Core> in_order(std::span<const Core> cores, std::optional<int> home) {
  std::map<std::tuple<bool, int, int>, int> taken;
  std::multimap<std::tuple<bool, bool, int>, Core> ranked;
  for (const Core& core : cores) {
    const int turn = taken[{core.performance, core.node, core.cache}]++;
    ranked.emplace(std::tuple(!core.performance, core.node != home.value_or(core.node), turn), core);
  }
  std::vector<Core> ordered;
  for (const auto& [rank, core] : ranked) ordered.push_back(core);
  return ordered;
}

}  // namespace

std::vector<Team> form_teams(std::span<const Core> cores, int threads, const std::set<std::optional<int>>& nodes) {
  Team everyone{nodes.size() == 1 ? *nodes.begin() : std::nullopt, {cores.begin(), cores.end()}, threads};
  if (nodes.size() < 2) return {everyone};
  std::vector<Team> teams;
  for (const std::optional<int> node : nodes) {
    Team& team = teams.emplace_back(Team{node, everyone.cores});
    std::erase_if(team.cores, [&](const Core& core) { return core.node != node; });
    team.threads = static_cast<int>(threads * team.cores.size() / cores.size());
    if (std::min(team.threads, static_cast<int>(team.cores.size())) < kFewestOfANode) return {everyone};
  }
  return teams;
}

WorkerLayout spread_workers(std::span<const Core> cores, int threads, std::optional<int> home) {
  const std::vector<Core> ordered = in_order(cores, home);
  WorkerLayout layout;
  for (const Core& core : ordered) layout.push_back(core.cpu);
  // The caller's core stays its own, for the driver's threads and the server's.
  for (const Core& core : std::span(ordered).subspan(1)) {
    if (core.sibling >= 0) layout.push_back(core.sibling);
  }
  layout.resize(threads, -1);
  return layout;
}

std::vector<WorkerLayout> worker_layouts(std::span<const Core> cores, int usual_threads, std::optional<int> home) {
  std::vector<WorkerLayout> layouts = {spread_workers(cores, usual_threads, home)};
  const auto consider = [&](std::span<const Core> among, int threads) {
    if (threads < kFewestThreads || threads > kMostThreads) return;
    WorkerLayout layout = spread_workers(among, threads, home);
    const auto is_same = [&](const WorkerLayout& known) { return std::ranges::is_permutation(known, layout); };
    if (std::ranges::none_of(layouts, is_same)) layouts.push_back(std::move(layout));
  };

  const int count = std::min(static_cast<int>(cores.size()), kMostThreads);
  for (const int threads : {count, count - 1, usual_threads - 1, count * 3 / 4, count / 2, count / 4}) {
    consider(cores, threads);
  }
  if (count <= kMostCoresForSmt) {
    const WorkerLayout doubled = spread_workers(cores, 2 * count, home);
    consider(cores, 2 * count - static_cast<int>(std::ranges::count(doubled, -1)));
  }

  // Threads meet sooner within one socket, and within one cache.
  const Core first = in_order(cores, home).front();
  std::vector<Core> neighbours(cores.begin(), cores.end());
  if (std::erase_if(neighbours, [&](const Core& core) { return core.node != first.node; }) > 0) {
    for (const int part : {1, 2}) consider(neighbours, static_cast<int>(neighbours.size()) / part);
  }
  if (std::erase_if(neighbours, [&](const Core& core) { return core.cache != first.cache; }) > 0) {
    consider(neighbours, static_cast<int>(neighbours.size()));
  }
  return layouts;
}

std::size_t best_layout(std::span<const WorkerLayout> layouts, std::span<const double> seconds) {
  std::size_t best = std::ranges::min_element(seconds) - seconds.begin();
  const double least = seconds[best];
  if (seconds.front() < least * kClearlyFaster) return 0;
  for (std::size_t i = 1; i < layouts.size(); ++i) {
    if (seconds[i] < least * kAsFast && layouts[i].size() > layouts[best].size()) best = i;
  }
  return best;
}

}  // namespace varve::cpu
