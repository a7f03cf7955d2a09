#pragma once

#include <filesystem>

#include "app/model_options.h"

namespace varve {

struct PlanCommandOptions {
  ModelOptions model;
  std::filesystem::path machine_file;  // empty for this computer
  bool json = false;
  bool quantisations = false;  // in place of one model
};

/// Prints what `serve` would decide, without loading the model.
int run_plan(const PlanCommandOptions& options);

}  // namespace varve
