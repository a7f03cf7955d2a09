#include "app/bench/round_phases.h"

#include <numeric>
#include <utility>

#include "app/bench/median.h"
#include "app/bench/stage_table.h"
#include "base/error.h"
#include "base/stopwatch.h"

namespace varve::bench {
namespace {

double stage_seconds(const Profile& profile) {
  double seconds = 0;
  for (const Profile::Stage& stage : profile.stages) seconds += stage.seconds();
  return seconds;
}

}  // namespace

void RoundPhases::restart(Profile* profile) {
  profile_ = profile;
  for (Phase& phase : phases_) phase = {phase.name, {.context = profile != nullptr ? profile->context : 0}};
}

template <class Call>
void RoundPhases::time(Phase& phase, const Call& call) {
  const auto accounted = [&] { return stage_seconds(phase.profile) + phase.profile.overhead_seconds; };
  const double before = accounted();
  if (profile_ != nullptr) std::swap(*profile_, phase.profile);
  const double seconds = seconds_of(call);
  if (profile_ != nullptr) std::swap(*profile_, phase.profile);
  phase.host_seconds.push_back(seconds - (accounted() - before));
}

void RoundPhases::draft(std::span<const DraftStart> starts, const GuessSink& sink) {
  time(phases_[kDrafting], [&] { executor_.draft(starts, sink); });
}

std::span<const TokenChoice> RoundPhases::forward(std::span<const Run> batch) {
  std::span<const TokenChoice> choices;
  time(phases_[kPass], [&] { choices = executor_.forward(batch); });
  return choices;
}

void RoundPhases::rewind(std::span<const KeptRun> runs) {
  time(phases_[kRewind], [&] { executor_.rewind(runs); });
}

// Recording a pass takes milliseconds, once. The median leaves that out.
void RoundPhases::print_times(double seconds, int rounds) const {
  const double scale = 1e6 / rounds;
  fmt::print("\n{:<18}{:>8}{:>12}", "a round, in us", "calls", profile_ != nullptr ? "host" : "all");
  fmt::print("{:>16}{}\n", "a median call", profile_ != nullptr ? "      stages" : "");
  for (const auto& [name, profile, host_seconds] : phases_) {
    if (host_seconds.empty()) continue;
    const double host = std::reduce(host_seconds.begin(), host_seconds.end());
    fmt::print("{:<18}{:>8.2f}{:>12.1f}{:>16.1f}", name, static_cast<double>(host_seconds.size()) / rounds,
               host * scale, 1e6 * median(host_seconds));
    if (profile_ != nullptr) fmt::print("{:>12.1f}", stage_seconds(profile) * scale);
    fmt::print("\n");
    seconds -= host + stage_seconds(profile) + profile.overhead_seconds;
  }
  fmt::print("{:<26}{:>12.1f}\n", "the rest", seconds * scale);
}

void RoundPhases::print_stages(const Peaks& peaks, int rounds) const {
  for (const Phase& phase : phases_) {
    if (phase.profile.stages.empty()) continue;
    StageTable(message("a round: {}", phase.name), peaks, TimeUnit::kMicroseconds).add(phase.profile, rounds);
  }
}

}  // namespace varve::bench
