#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "platform/topology.h"

namespace varve::cpu {

/// The logical CPUs of a WorkerPool.
using WorkerLayout = std::vector<int>;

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
