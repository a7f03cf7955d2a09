#include "tiers/plan.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "tiers/planner/planning.h"

namespace varve {
namespace {

template <class Number>
void check_positive(const char* option, std::optional<Number> value) {
  if (value && !(*value > 0)) fail("{} must be more than 0, not {}", option, *value);
}

void note_simulation(Planning& planning) {
  const Simulation& simulation = planning.options.simulate;
  if (simulation == Simulation{}) return;
  planning.note("simulating", simulation_text(simulation), "as asked: slower on purpose, for benchmarks");
  if (!planning.plan.uses_cards() && (simulation.link_gb_per_s || simulation.no_overlap)) {
    planning.plan.warnings.emplace_back("--simulate's link and no-overlap do nothing without a card");
  }
}

void note_shortcuts(Planning& planning) {
  for (const Shortcuts& shortcut : each_alone(planning.options.shortcuts)) {
    planning.note("shortcut", name_of(shortcut),
                  shortcut.skip_misses_after && !planning.plan.on_cards()
                      ? "as asked, but without a card nothing is missed"
                      : "as asked: it changes replies, and varve verify measures by how much");
  }
}

}  // namespace

std::uint64_t Plan::total(std::uint64_t StagePlan::* bytes) const {
  std::uint64_t sum = 0;
  for (const StagePlan& stage : stages) sum += stage.*bytes;
  return sum;
}

const Choice& Plan::choice(std::string_view subject) const {
  const auto found = std::ranges::find(choices, subject, &Choice::subject);
  require(found != choices.end(), "the plan has that subject");
  return *found;
}

std::string Plan::devices() const {
  std::string text;
  for (const StagePlan& stage : stages) text += stage.card ? message(",gpu:{}", *stage.card) : ",cpu";
  return text.substr(1);
}

Plan make_plan(const Machine& machine, const ModelNeeds& model, const PlanOptions& options) {
  check_positive("--threads", options.threads);
  check_positive("--context", options.context);
  check_positive("--parallel", options.parallel);
  for (const double gib : options.vram_gib) check_positive("--vram-gib", std::optional(gib));
  check_positive("--ram-gib", options.ram_gib);

  Planning planning{machine, model, options};
  choose_devices(planning);
  note_simulation(planning);
  note_shortcuts(planning);
  choose_threads(planning);
  note_core_sharing(planning);
  choose_expert_ram(planning);
  fit_context(planning);
  choose_device_memory(planning);
  choose_host_memory(planning);
  choose_kv_streaming(planning);
  return std::move(planning.plan);
}

std::vector<std::string> plan_lines(const Plan& plan) {
  std::vector<std::string> lines;
  lines.reserve(plan.choices.size());
  for (const Choice& choice : plan.choices) {
    lines.push_back(message("{:<13} {} ({})", choice.subject, choice.value, choice.reason));
  }
  return lines;
}

}  // namespace varve
