#pragma once

#include "app/bench_command.h"
#include "engine/load.h"

namespace varve::bench {

/// Times the model's encoder on a picture of `options.image`.
void time_encoder(LoadedModel& loaded, const BenchOptions& options);

}  // namespace varve::bench
