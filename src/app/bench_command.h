#pragma once

#include <optional>
#include <string>
#include <utility>

#include "app/bench/remote/server_bench.h"
#include "app/model_options.h"

namespace varve {

struct BenchOptions {
  ModelOptions model;
  int prompt_tokens = 1024;
  int generated_tokens = 128;
  /// Written at once, each to a prompt of its own.
  int replies = 1;
  /// Rows that every round verifies and accepts, in place of drafts.
  std::optional<int> window;
  /// The width and height of a picture to encode, in place of reading and writing.
  std::optional<std::pair<int, int>> image;
  bool stages = false;
  /// Times single ops at Flash-Next's shapes in place of a model: those whose names contain `only`.
  bool kernels = false;
  std::string only;
  /// Measures a server that is running, in place of loading a model.
  bench::ServerBenchOptions server;
};

int run_bench(const BenchOptions& options);

}  // namespace varve
