#include "app/proposal.h"

#include <algorithm>

#include "app/hub/pull.h"

namespace varve {
namespace {

using hub::CatalogueEntry;

constexpr int kLeastContext = 32768;  // coding agents need it
/// Experts on disk are the least used. With few of them, a family's smallest file is still better than the next family.
constexpr int kMostPercentOnDisk = 20;

bool is_last_proposed_of_family(const CatalogueEntry& model) {
  const std::span after(&model + 1, std::to_address(hub::catalogue().end()));
  return std::ranges::none_of(
      after, [&](const CatalogueEntry& other) { return other.proposed && other.family() == model.family(); });
}

bool runs_well(const CatalogueEntry& model, const Fit& fit, const PlanOptions& options) {
  if (fit.context < options.context.value_or(kLeastContext)) return false;
  return !fit.short_of_ram ||
         (fit.on_cards && is_last_proposed_of_family(model) && fit.percent_on_disk <= kMostPercentOnDisk);
}

Proposal best_that_runs_well(const Machine& machine, const PlanOptions& options) {
  const CatalogueEntry& smallest = hub::catalogue().back();
  std::vector<Proposal> good;
  for (const CatalogueEntry& model : hub::catalogue()) {
    if (!model.proposed || &model == &smallest) continue;
    if (Fit fit = fit_of(model.needs, machine, options); runs_well(model, fit, options)) {
      good.push_back({&model, std::move(fit)});
    }
  }
  if (good.empty()) return {&smallest, fit_of(smallest.needs, machine, options)};
  const auto on_cards = std::ranges::find_if(good, [](const Proposal& one) { return one.fit.on_cards; });
  return on_cards != good.end() ? *on_cards : good.front();
}

}  // namespace

Proposal propose_model(const Machine& machine, const PlanOptions& options, const hub::Settings& settings) {
  Proposal best = best_that_runs_well(machine, options);
  best.at_hand = hub::seems_at_hand(settings, *best.model);
  if (best.at_hand) return best;
  for (const CatalogueEntry& model : hub::catalogue()) {
    if (model.family() != best.model->family() || !hub::seems_at_hand(settings, model)) continue;
    if (Fit fit = fit_of(model.needs, machine, options); fit.context > 0) return {&model, std::move(fit), true};
  }
  return best;
}

}  // namespace varve
