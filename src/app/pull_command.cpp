#include "app/pull_command.h"

#include "app/model_source.h"
#include "app/plan_json.h"
#include "app/proposal.h"
#include "engine/load.h"

namespace varve {
namespace {

void print_catalogue(const Machine& machine, const hub::Settings& settings) {
  constexpr const char* kColumns = "{:1} {:<23} {:>9}  {:<18}  {}\n";
  const hub::CatalogueEntry* proposed = propose_model(machine, {}, settings).model;
  fmt::print(kColumns, "", "Name", "Download", "Licence", "Plan");
  for (const hub::CatalogueEntry& model : hub::catalogue()) {
    const std::string verdict = fit_of(model.needs, machine, {}).verdict;
    fmt::print(kColumns, &model == proposed ? "*" : "", model.name, byte_count(model.bytes_with_companions()),
               model.licence, verdict.substr(0, verdict.find(" (")));
  }
  fmt::print("\n* is proposed. varve pull NAME downloads a model, and varve serve NAME also serves it.\n");
}

}  // namespace

int run_pull(const PullOptions& options) {
  hub::Settings settings = hub::settings_from_environment();
  settings.elsewhere.insert(settings.elsewhere.end(), options.from.begin(), options.from.end());
  if (options.model.empty()) {
    print_catalogue(options.machine_file.empty() ? measure_machine({}) : read_machine_file(options.machine_file),
                    settings);
  } else {
    fmt::print("{}\n", resolve_model(options.model, settings).string());
  }
  return 0;
}

}  // namespace varve
