#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "cpu/worker_timing.h"
#include "tiers/plan.h"

namespace varve {

/// The best of `layouts`. A file in `folder` remembers it for as long as `machine` and the layouts are the same;
/// otherwise it calls `time`. An empty folder means that nothing is kept.
std::size_t kept_layout(const std::filesystem::path& folder, const std::string& machine,
                        std::span<const cpu::WorkerLayout> layouts, const std::function<cpu::LayoutTimes()>& time);

/// Where the workers go, near the node `home` if there is one. Unless their number was asked for or the model is too
/// small to gain, this times the likely layouts once for each machine, and amends the plan.
cpu::WorkerLayout choose_workers(Plan& plan, const PlanOptions& options, std::uint64_t weight_bytes,
                                 std::optional<int> home);

}  // namespace varve
