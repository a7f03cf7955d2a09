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
  writing_ = tokens >= kCopiedTokens ? Writing::kCopying : Writing::kNewText;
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
  const Pace& pace = writing_ == Writing::kCopying ? of_copying_ : of_new_text_;
  return pace.tokens / (pace.passes * plain_seconds());
}

double DraftPolicy::drafting_seconds(int guesses) const {
  const int steps = ceil_div(guesses, step_guesses_);
  return steps == 0 ? 0 : first_step_.seconds() + (steps - 1) * later_step_.seconds();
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

bool DraftPolicy::wants_guess(std::vector<Chances> drafts, double next_chance, int most, double rival) const {
  const int made = static_cast<int>(drafts.front().size());
  if (made >= most || plain_seconds() == 0) return false;
  if (made % step_guesses_ != 0) return true;  // it is paid for
  const Choice so_far = best(drafts);
  if (probing() && made * replies_ < next_wider(so_far.guesses)) return true;
  const double in_hand = std::max(so_far.gain, rival);
  for (int more = 1; made + more <= most; ++more) {
    for (Chances& chances : drafts) chances.push_back(next_chance);
    const double seconds = drafting_seconds(made + more) - drafting_seconds(made);
    if (best(drafts).gain - tokens_per_second() * seconds > in_hand) return true;
  }
  return false;
}

std::vector<int> DraftPolicy::commit(std::span<const Chances> drafts, int made) {
  std::vector<Guess> guesses = ranked(drafts);
  const int paying = best_of(guesses).guesses;
  guesses.resize(probing() && next_wider(paying) <= std::ssize(guesses) ? next_wider(paying) : paying);

  if (plain_seconds() > 0) {
    constexpr double kRate = 1.0 / 16;
    const auto [tokens, seconds] = outlook(guesses);
    Pace& pace = writing_ == Writing::kCopying ? of_copying_ : of_new_text_;
    pace.tokens += kRate * (tokens - pace.tokens);
    pace.passes += kRate * ((seconds + drafting_seconds(made)) / plain_seconds() - pace.passes);
  }
  ++rounds_;
  std::vector<int> counts(drafts.size());
  for (const Guess& guess : guesses) ++counts[guess.draft];
  return counts;
}

}  // namespace varve
