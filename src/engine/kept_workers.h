#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "cpu/worker_timing.h"
#include "tiers/plan.h"

namespace varve {

/// The best of `layouts`. A file in `folder` remembers it for as long as `machine` and the layouts are the same;
/// otherwise it calls `time`. An empty folder means that nothing is kept.
std::size_t kept_layout(const std::filesystem::path& folder, const std::string& machine,
                        std::span<const cpu::WorkerLayout> layouts, const std::function<cpu::LayoutTimes()>& time);

/// Where the workers go for cards on these `nodes`: a layout for each node, or one for all. Unless their number was
/// asked for or the model is too small to gain, this times the likely layouts once for each machine. It amends the
/// plan.
std::map<std::optional<int>, cpu::WorkerLayout> choose_workers(Plan& plan, const PlanOptions& options,
                                                               std::uint64_t weight_bytes, std::span<const Core> cores,
                                                               const std::set<std::optional<int>>& nodes);

}  // namespace varve
