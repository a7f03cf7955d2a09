#pragma once

#include <filesystem>
#include <string>

#include "tiers/plan.h"

namespace varve {

/// {"version", "machine", "plan"}.
std::string plan_json(const Machine& machine, const Plan& plan);

/// Reads the machine from a file of `plan_json`. Throws Error.
Machine read_machine_file(const std::filesystem::path& path);

}  // namespace varve
