#pragma once

// How a plan divides the work between the host and the cards.

#include "tiers/plan.h"

namespace varve {

/// For some layers at least, where `Plan::on_cards` is for all.
inline bool uses_cards(const Plan& plan) { return plan.stages.back().card.has_value(); }

/// Whether the workers have anything to do once the model is loaded: layers of their own, or a card's misses.
inline bool computes_on_host(const Plan& plan) {
  return !plan.on_cards() || plan.total(&StagePlan::expert_ram_bytes) > 0;
}

}  // namespace varve
