#include "engine/devices.h"

#include "base/log.h"
#include "base/stopwatch.h"
#include "engine/self_check/kept_outcome.h"
#include "engine/self_check/race.h"
#include "gpu/gpu_device.h"
#include "platform/folders.h"

namespace varve {
namespace {

gpu::CardInfo info_of_card(int index, const PlanOptions& options) {
  return gpu::list_cards(options.lib_dirs).at(index);
}

self_check::KeptOutcome kept_outcome(const gpu::CardInfo& card, const PlanOptions& options) {
  try {
    return {(options.state_dir.empty() ? state_folder() : std::filesystem::path(options.state_dir)) / "self-check",
            card};
  } catch (const Error&) {
    return {{}, card};  // the user has no home
  }
}

self_check::Outcome known_outcome(int index, const PlanOptions& options) {
  const gpu::CardInfo card = info_of_card(index, options);
  std::optional<self_check::Outcome> outcome = kept_outcome(card, options).read();
  if (!outcome) {
    const double seconds = seconds_of([&] { outcome = check_card(index, options); });
    log_info("checked the {} against the reference in {:.1f} s", card.name, seconds);
  }
  if (!outcome->refusal.empty()) {
    fail("the {} failed its self-check ({}). Try another version of its driver; varve doctor says more", card.name,
         outcome->refusal);
  }
  for (const std::string& warning : outcome->warnings()) {
    log_warning("on the {}, {}; varve doctor checks again", card.name, warning);
  }
  for (std::size_t i = 0; i < self_check::kAbilities.size(); ++i) {
    const self_check::Ability& ability = self_check::kAbilities[i];
    if (outcome->slower[i]) log_info("the {} is faster without {}, so {}", card.name, ability.name, ability.substitute);
  }
  return *outcome;
}

}  // namespace

cpu::InstructionSet instruction_set_for(const Simulation& simulation) {
  return simulation.avx2 ? cpu::best_instruction_set(cpu::InstructionSet::kAvx2) : cpu::best_instruction_set();
}

gpu::CardList find_cards(const PlanOptions& options) {
  gpu::CardList list = gpu::list_cards(options.lib_dirs);
  for (const std::string& library : list.libraries) log_info("loaded {}", library);
  if (list.cards.empty()) return list;  // its problem names the others
  for (const std::string& card : list.skipped) log_info("{}", card);
  return list;
}

self_check::Outcome check_card(int index, const PlanOptions& options) {
  const gpu::CardInfo card = info_of_card(index, options);
  const self_check::Opener open = [&] { return gpu::open_driver(index, options.lib_dirs); };
  self_check::Outcome outcome = self_check::check_card(open);
  self_check::race_abilities(card, self_check::judge_for(open), outcome);
  kept_outcome(card, options).write(outcome);
  return outcome;
}

std::unique_ptr<Accelerator> open_card(int index, const PlanOptions& options) {
  const Simulation& simulation = options.simulate;
  gpu::Handicap handicap{.no_overlap = simulation.no_overlap};
  if (simulation.link_gb_per_s) handicap.link_bytes_per_second = 1e9 * *simulation.link_gb_per_s;
  known_outcome(index, options).withhold(handicap);
  return gpu::make_device(gpu::handicapped(gpu::open_driver(index, options.lib_dirs), handicap));
}

}  // namespace varve
