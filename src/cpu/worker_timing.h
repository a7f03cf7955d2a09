#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/instruction_set.h"
#include "cpu/worker_layouts.h"

namespace varve::cpu {

struct LayoutTimes {
  std::vector<double> seconds;  // of each layout, for a layer's usual misses
  bool steady;                  // false if other programs seem to have disturbed it
};

/// Times each layout on random experts that no cache holds. It takes an eighth of a second for each, and 400 MiB.
/// The experts are on the node `home`, or else wherever the layout's workers would have loaded them.
LayoutTimes time_layouts(std::span<const WorkerLayout> layouts, std::optional<int> home, InstructionSet instructions);

}  // namespace varve::cpu
