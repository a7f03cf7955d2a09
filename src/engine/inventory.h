#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/prefix_tree.h"
#include "tiers/expert_map.h"
#include "tiers/plan.h"

namespace varve {

/// What an engine holds, and where, for a monitor.
struct Inventory {
  std::optional<Plan> plan;
  std::vector<std::string> device_names;  // of the plan's stages
  ExpertMap experts;                      // by layer, and a draft layer last
  std::vector<CachedConversation> conversations;
};

}  // namespace varve
