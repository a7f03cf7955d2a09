#pragma once

#include <string>
#include <vector>

#include "tiers/plan.h"

namespace varve {

/// How a model would run.
struct Fit {
  int context = 0;  // 0 if it would not
  bool on_cards = false;
  bool short_of_ram = false;
  int percent_on_disk = 0;  // of its experts
  std::string verdict;      // for people
};

Fit fit_of(const ModelNeeds& model, const Machine& machine, const PlanOptions& options);

/// A table of how each published file would run on `machine`, or why it would not.
std::vector<std::string> published_file_lines(const Machine& machine, const PlanOptions& options);

}  // namespace varve
