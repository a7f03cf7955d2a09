#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace varve {

struct MappedExpert {
  enum class Tier : std::uint8_t { kCard, kRam, kDisk };

  Tier tier;                  // the fastest that has it
  std::optional<float> heat;  // its ExpertRanking::score
};

/// For each bank, each expert.
using ExpertMap = std::vector<std::vector<MappedExpert>>;

}  // namespace varve
