#include "engine/self_check/race.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/self_check/timed_layers.h"

namespace varve::self_check {
namespace {

constexpr double kClearlyFaster = 1.04;
constexpr int kHeats = 2;

/// The least that each way has taken. Whatever disturbs a timing, such as a clock that is still rising, only adds.
struct Times {
  double with = INFINITY;
  double without = INFINITY;

  bool better_without() const { return without * kClearlyFaster < with; }
};

Times race(const Judge& judge, const gpu::Handicap& with, const gpu::Handicap& without) {
  Times times;
  for (int heat = 0; heat < kHeats && (heat == 0 || times.better_without()); ++heat) {
    times.without = std::min(times.without, judge.seconds(without));
    times.with = std::min(times.with, judge.seconds(with));
  }
  return times;
}

}  // namespace

Judge judge_for(const Opener& open) {
  return {[open](const gpu::Handicap& handicap) { return examine(gpu::handicapped(open(), handicap)).fault; },
          [open](const gpu::Handicap& handicap) { return time_layer(gpu::handicapped(open(), handicap)); }};
}

void race_abilities(const gpu::CardInfo& card, const Judge& judge, Outcome& outcome) {
  if (!outcome.refusal.empty()) return;
  for (std::size_t i = 0; i < kAbilities.size(); ++i) {
    const Ability& ability = kAbilities[i];
    if (!ability.timed || !(card.*ability.offered) || !outcome.faults[i].empty()) continue;
    gpu::Handicap with;
    outcome.withhold(with);
    gpu::Handicap without = with;
    without.*ability.withheld = true;
    try {
      if (const std::string fault = judge.fault(without); !fault.empty()) {
        outcome.races[i] = message("the card is wrong without ({})", fault);
        continue;
      }
      const Times times = race(judge, with, without);
      outcome.slower[i] = times.better_without();
      outcome.races[i] =
          message("a layer takes {:.0f} us with, and {:.0f} without", 1e6 * times.with, 1e6 * times.without);
    } catch (const Error& error) {
      outcome.races[i] = message("not timed ({})", error.what());
    }
  }
}

}  // namespace varve::self_check
