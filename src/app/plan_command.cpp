#include "app/plan_command.h"

#include "app/last_model.h"
#include "app/plan_json.h"
#include "base/error.h"
#include "tiers/published_fit.h"

namespace varve {

int run_plan(const PlanCommandOptions& options) {
  const LoadOptions& load = options.model.load;
  if (options.quantisations && (options.json || !options.model.name.empty())) {
    fail("--quantisations compares the published files of Qwen3.8-Flash-Next, and takes neither a MODEL nor --json");
  }
  const Machine machine =
      options.machine_file.empty() ? measure_machine(load) : read_machine_file(options.machine_file);
  if (options.quantisations) {
    for (const std::string& line : published_file_lines(machine, load)) fmt::print("{}\n", line);
    return 0;
  }
  const Plan plan = plan_model(ModelFile::open(locate_model(options.model)), machine, load);
  if (options.json) {
    fmt::print("{}\n", plan_json(machine, plan));
    return 0;
  }
  for (const std::string& line : plan_lines(plan)) fmt::print("{}\n", line);
  for (const std::string& warning : plan.warnings) log_warning("{}", warning);
  return 0;
}

}  // namespace varve
