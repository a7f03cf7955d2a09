#pragma once

#include <memory>

#include "cpu/instruction_set.h"
#include "engine/self_check/self_check.h"
#include "gpu/cards.h"
#include "ops/accelerator.h"
#include "tiers/plan_options.h"

namespace varve {

/// The best kernels that the CPU may use.
cpu::InstructionSet instruction_set_for(const Simulation& simulation);

/// Logs the libraries that were loaded, and the cards that are left out.
gpu::CardList find_cards(const PlanOptions& options);

/// Runs the self-check on `gpu:index`, and remembers the outcome. Throws Error if it cannot be run.
self_check::Outcome check_card(int index, const PlanOptions& options);

/// Opens `gpu:index`, without what failed its self-check, which is run unless it is remembered. Throws Error, as it
/// does for a card that computes wrongly.
std::unique_ptr<Accelerator> open_card(int index, const PlanOptions& options);

}  // namespace varve
