#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "platform/topology.h"

namespace varve::cpu {

/// The logical CPUs of a WorkerPool.
using WorkerLayout = std::vector<int>;

/// Cores whose threads work together.
struct Team {
  std::optional<int> home;  // the node that has the experts, if one does
  std::vector<Core> cores;
  int threads;
};

/// Shares out `threads` for cards on these `nodes`. Each node gets a team of its own cores, if all then have enough to
/// keep their memory busy. Otherwise there is one team.
std::vector<Team> form_teams(std::span<const Core> cores, int threads, const std::set<std::optional<int>>& nodes);

/// The best places for so many threads: performance cores first, and of each kind those of the node `home`. They take
/// turns among caches, since each has a path to memory of its own. Further threads go to second SMT threads, and then
/// anywhere.
WorkerLayout spread_workers(std::span<const Core> cores, int threads, std::optional<int> home);

/// The layouts that are worth timing, a dozen or fewer. The first is that of `usual_threads`.
std::vector<WorkerLayout> worker_layouts(std::span<const Core> cores, int usual_threads, std::optional<int> home);

/// The first, unless another is clearly faster; and then the largest of the fastest, since prompts have more use for
/// cores than the timed work does.
std::size_t best_layout(std::span<const WorkerLayout> layouts, std::span<const double> seconds);

}  // namespace varve::cpu
