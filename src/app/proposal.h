#pragma once

#include "app/hub/catalogue.h"
#include "app/hub/settings.h"
#include "tiers/published_fit.h"

namespace varve {

struct Proposal {
  const hub::CatalogueEntry* model;
  Fit fit;
  bool at_hand = false;  // its files seem to be on this computer
};

/// The best model of the catalogue that runs well on `machine`, or another quantisation of it that runs and is at hand.
/// If none runs well, the smallest.
Proposal propose_model(const Machine& machine, const PlanOptions& options, const hub::Settings& settings);

}  // namespace varve
