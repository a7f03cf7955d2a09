#include "app/pull_command.h"

#include "app/model_source.h"
#include "base/error.h"

namespace varve {

int run_pull(const PullOptions& options) {
  fmt::print("{}\n", resolve_model(options.model).string());
  return 0;
}

}  // namespace varve
