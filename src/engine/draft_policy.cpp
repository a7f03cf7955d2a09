#include "engine/draft_policy.h"

#include <algorithm>
#include <functional>

namespace varve {

std::vector<DraftPolicy::Guess> DraftPolicy::ranked(std::span<const Chances> drafts) {
  std::vector<Guess> guesses;
  for (int draft = 0; draft < std::ssize(drafts); ++draft) {
    double all_right = 1;
    for (const double chance : drafts[draft]) guesses.push_back({draft, chance, all_right *= chance});
  }
  if (drafts.size() > 1) std::ranges::stable_sort(guesses, std::greater(), &Guess::chance_with_earlier);
  return guesses;
}

void DraftPolicy::begin_round(std::span<const Chances> found) {
  constexpr double kCopiedTokens = 4;  // more than a draft layer brings
  double tokens = 0;
  for (const Guess& guess : ranked(found)) tokens += guess.chance_with_earlier;
  kind_ = tokens >= kCopiedTokens ? 1 : 0;
}

DraftPolicy::Outlook DraftPolicy::outlook(std::span<const Guess> verified) const {
  double tokens = replies_;
  double all_right = 1;
  for (const Guess& guess : verified) {
    all_right *= guess.chance;
    tokens += guess.chance_with_earlier;
  }
  return {tokens, passes_.seconds(replies_ + static_cast<int>(verified.size())) + (1 - all_right) * rewind_.seconds()};
}

int DraftPolicy::next_wider(int guesses) const {
  const auto wider = std::ranges::upper_bound(kWindows, replies_ + guesses);
  return wider != kWindows.end() ? *wider - replies_ : guesses;
}

double DraftPolicy::tokens_per_second() const {
  return paces_[kind_].tokens / (paces_[kind_].passes * plain_seconds());
}

DraftPolicy::Choice DraftPolicy::best_of(std::span<const Guess> guesses) const {
  Choice best;
  if (plain_seconds() == 0) return best;  // plain passes come first, to measure the others against
  for (const int rows : kWindows) {
    const int count = rows - replies_;
    if (count <= 0 || count > std::ssize(guesses)) continue;
    const auto [tokens, seconds] = outlook(guesses.first(count));
    const double gain = tokens - replies_ - tokens_per_second() * (seconds - plain_seconds());
    if (gain > best.gain) best = {count, gain};
  }
  return best;
}

bool DraftPolicy::wants_step(std::vector<Chances> drafts, double next_chance, int most, double rival) const {
  const int made = static_cast<int>(drafts.front().size());
  if (made >= most || plain_seconds() == 0) return false;
  const Choice so_far = best(drafts);
  if (probing() && made * replies_ < next_wider(so_far.guesses)) return true;
  const double in_hand = std::max(so_far.gain, rival);
  const double cost_of_step = tokens_per_second() * step_.seconds();
  for (int steps = 1; made + steps <= most; ++steps) {
    for (Chances& chances : drafts) chances.push_back(next_chance);
    if (best(drafts).gain - steps * cost_of_step > in_hand) return true;
  }
  return false;
}

std::vector<int> DraftPolicy::commit(std::span<const Chances> drafts, int steps) {
  std::vector<Guess> guesses = ranked(drafts);
  const int paying = best_of(guesses).guesses;
  guesses.resize(probing() && next_wider(paying) <= std::ssize(guesses) ? next_wider(paying) : paying);

  if (plain_seconds() > 0) {
    constexpr double kRate = 1.0 / 16;
    const auto [tokens, seconds] = outlook(guesses);
    Pace& pace = paces_[kind_];
    pace.tokens += kRate * (tokens - pace.tokens);
    pace.passes += kRate * ((seconds + steps * step_.seconds()) / plain_seconds() - pace.passes);
  }
  ++rounds_;
  std::vector<int> counts(drafts.size());
  for (const Guess& guess : guesses) ++counts[guess.draft];
  return counts;
}

}  // namespace varve
