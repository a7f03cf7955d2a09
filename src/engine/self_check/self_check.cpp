#include "engine/self_check/self_check.h"

#include <utility>

#include "base/error.h"

namespace varve::self_check {

void Outcome::withhold(gpu::Handicap& handicap) const {
  for (std::size_t i = 0; i < kAbilities.size(); ++i)
    handicap.*kAbilities[i].withheld |= slower[i] || !faults[i].empty();
}

std::vector<std::string> Outcome::warnings() const {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < kAbilities.size(); ++i) {
    if (faults[i].empty()) continue;
    lines.push_back(message("{} failed the self-check ({}), so {}, which may be slower", kAbilities[i].name, faults[i],
                            kAbilities[i].substitute));
  }
  return lines;
}

Outcome check_card(const Opener& open) {
  std::unique_ptr<gpu::Driver> driver = open();
  const gpu::CardInfo card = driver->info();
  const Examination whole = examine(std::move(driver));
  if (whole.fault.empty()) return {.findings = whole.findings};

  // A fault that comes only now and then gets no second chance.
  const auto examine_with = [&](const gpu::Handicap& handicap) {
    return handicap == gpu::Handicap{} ? whole : examine(gpu::handicapped(open(), handicap));
  };
  gpu::Handicap handicap;
  for (const Ability& ability : kAbilities) handicap.*ability.withheld = card.*ability.offered;
  Examination plain = examine_with(handicap);
  Outcome outcome{.refusal = plain.fault, .findings = std::move(plain.findings)};
  for (std::size_t i = 0; i < kAbilities.size() && outcome.refusal.empty(); ++i) {
    bool& withheld = handicap.*kAbilities[i].withheld;
    if (!std::exchange(withheld, false)) continue;
    Examination with_it = examine_with(handicap);
    withheld = !with_it.fault.empty();
    outcome.faults[i] = with_it.fault;
    if (!withheld) outcome.findings = std::move(with_it.findings);
  }
  return outcome;
}

}  // namespace varve::self_check
