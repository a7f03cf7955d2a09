#pragma once

#include <filesystem>

#include "app/model_options.h"

namespace varve {

struct VerifyOptions {
  static constexpr int kMostTokens = 1 << 16;

  ModelOptions model;
  int tokens = 2200;           // just past the 2,051 from which Flash-Next's indexer has to choose
  std::filesystem::path text;  // empty for random tokens
};

/// Compares the device that `serve` would use with the reference, op by op. Returns 1 if it fails.
int run_verify(const VerifyOptions& options);

}  // namespace varve
