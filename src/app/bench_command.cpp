#include "app/bench_command.h"

#include "app/bench/kernel_bench.h"
#include "app/bench/model_bench.h"

namespace varve {

int run_bench(const BenchOptions& options) {
  if (options.server.is_asked_for()) return bench::run_server_bench(options.server);
  if (!options.kernels) {
    bench::time_model(options);
  } else if (options.model.name.empty()) {
    bench::time_kernels(options.model.load, options.only);
  } else {
    fail("--kernels makes its own weights; leave out '{}'", options.model.name);
  }
  return 0;
}

}  // namespace varve
