#pragma once

#include <map>
#include <optional>

#include "engine/load.h"

namespace varve {

/// MiB to leave to other programs, by card.
using VramReserves = std::map<int, int>;

/// A load that lent nothing, and so the measure of what can be lent.
struct UsualLoad {
  ModelFile file;
  LoadOptions options;
  Machine machine;
  Plan plan;

  /// Options that leave `reserves` of what was free, with the same cards, context and type of KV. Nothing if so much is
  /// left anyway.
  std::optional<LoadOptions> leaving(const VramReserves& reserves) const;
  /// Whether the model runs with those.
  bool can_spare(const VramReserves& reserves) const;
};

}  // namespace varve
