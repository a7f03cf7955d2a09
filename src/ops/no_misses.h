#pragma once

#include "base/error.h"
#include "ops/accelerator.h"

namespace varve {

/// The host of a card that holds every expert.
class NoMisses final : public ExpertHost {
  void compute(const ExpertBank& /*bank*/, std::span<const Miss> /*misses*/) override {
    require(false, "every expert is on the card");
  }
  void observe(int /*bank*/, std::span<const Route> /*routes*/, int /*used*/) override {}
};

}  // namespace varve
