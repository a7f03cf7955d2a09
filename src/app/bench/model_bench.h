#pragma once

#include "app/bench_command.h"

namespace varve::bench {

/// Reads a prompt of random tokens, continues it greedily, and prints the rates.
void time_model(const BenchOptions& options);

}  // namespace varve::bench
