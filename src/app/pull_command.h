#pragma once

#include <string>

namespace varve {

struct PullOptions {
  std::string model;
};

/// Downloads a model, and prints its path.
int run_pull(const PullOptions& options);

}  // namespace varve
