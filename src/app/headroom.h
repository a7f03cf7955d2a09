#pragma once

#include <optional>
#include <vector>

#include "engine/load.h"

namespace varve {

/// Memory that a server leaves to other programs. It is reckoned at each load, from what is free then.
struct Headroom {
  std::vector<int> vram_reserve_mib;  // for each card in turn; the last goes for the rest
  std::optional<double> ram_reserve_gib;
  std::optional<int> min_free_vram_mib;  // with less on a card, the load is refused

  bool concerns_cards() const { return !vram_reserve_mib.empty() || min_free_vram_mib; }
};

/// `options`, with limits that leave the headroom on `machine`. Throws Error if it is not there to be left.
LoadOptions leaving(const Headroom& headroom, LoadOptions options, const Machine& machine, const ModelFile& file);

}  // namespace varve
