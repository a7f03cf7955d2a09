#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tiers/machine.h"

namespace varve {

/// What the owner of this machine could do to make it faster. `huge_page_share` is of some memory that was just taken,
/// if the system says.
std::vector<std::string> advice_for(const Machine& machine, std::optional<double> huge_page_share);

}  // namespace varve
