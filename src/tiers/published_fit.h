#pragma once

#include <string>
#include <vector>

#include "tiers/plan.h"

namespace varve {

/// A table of how each published file would run on `machine`, or why it would not.
std::vector<std::string> published_file_lines(const Machine& machine, const PlanOptions& options);

}  // namespace varve
