#include "engine/kept_workers.h"

#include <algorithm>

#include "base/log.h"
#include "engine/devices.h"
#include "platform/file.h"

namespace varve {
namespace {

constexpr int kVersion = 1;
constexpr std::uint64_t kFewestWeightBytes = std::uint64_t{1} << 30;

/// A whole file: all that the choice depends on, and the choice.
std::string record_of(const std::string& machine, std::span<const cpu::WorkerLayout> layouts, std::size_t chosen) {
  std::string text = message("Varve's workers, version {}\n{}\n", kVersion, machine);
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    text += i == chosen ? "chosen:" : "tried: ";
    for (const int cpu : layouts[i]) text += message(" {}", cpu);
    text += '\n';
  }
  return text;
}

void explain_timing(Choice& choice, std::span<const cpu::WorkerLayout> layouts, std::size_t best) {
  if (best == 0) {
    choice.reason += message(". Of {} other layouts, none timed clearly faster", layouts.size() - 1);
  } else {
    choice.reason = message("the fastest of {} layouts that were timed, and clearly faster than the usual {}",
                            layouts.size(), layouts.front().size());
  }
}

}  // namespace

std::size_t kept_layout(const std::filesystem::path& folder, const std::string& machine,
                        std::span<const cpu::WorkerLayout> layouts, const std::function<cpu::LayoutTimes()>& time) {
  const std::filesystem::path path = folder / "workers.txt";
  std::error_code unreachable;
  if (!folder.empty() && std::filesystem::exists(path, unreachable)) {
    try {
      const std::string saved = read_file(path);
      for (std::size_t i = 0; i < layouts.size(); ++i) {
        if (saved == record_of(machine, layouts, i)) return i;
      }
    } catch (const Error& error) {
      log_warning("{}", error.what());
    }
  }
  const cpu::LayoutTimes times = time();
  const std::size_t best = cpu::best_layout(layouts, times.seconds);
  try {
    if (!folder.empty() && times.steady) replace_file(path, record_of(machine, layouts, best));
  } catch (const Error& error) {
    log_warning("the workers will be timed again at the next start: {}", error.what());
  }
  return best;
}

std::map<std::optional<int>, cpu::WorkerLayout> choose_workers(Plan& plan, const PlanOptions& options,
                                                               std::uint64_t weight_bytes, std::span<const Core> cores,
                                                               const std::set<std::optional<int>>& nodes) {
  const std::vector<cpu::Team> teams = cpu::form_teams(cores, plan.threads, nodes);
  const cpu::InstructionSet instructions = cpu::best_instruction_set(instruction_set_for(options.simulate));
  Choice& choice = *std::ranges::find(plan.choices, "threads", &Choice::subject);
  if (teams.size() > 1) choice.reason = "each card's experts are computed on its own socket";
  choice.value.clear();
  plan.threads = 0;

  std::map<std::optional<int>, cpu::WorkerLayout> chosen;
  for (const cpu::Team& team : teams) {
    const std::vector<cpu::WorkerLayout> layouts = cpu::worker_layouts(team.cores, team.threads, team.home);
    std::size_t best = 0;
    if (!options.threads && layouts.size() > 1 && weight_bytes >= kFewestWeightBytes) {
      std::filesystem::path folder = options.ranking_folder;
      if (teams.size() > 1 && !folder.empty()) folder /= message("node-{}", *team.home);
      best = kept_layout(folder, message("{}, {}", cpu_name(), cpu::name_of(instructions)), layouts,
                         [&] { return cpu::time_layouts(layouts, team.home, instructions); });
      if (teams.size() == 1) explain_timing(choice, layouts, best);
    }
    const int threads = static_cast<int>(layouts[best].size());
    plan.threads += threads;
    choice.value += message("{}{}", chosen.empty() ? "" : " + ", threads);
    chosen[team.home] = layouts[best];
  }
  return chosen;
}

}  // namespace varve
