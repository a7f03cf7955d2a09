#include "engine/draft_policy.h"

#include <algorithm>
#include <bit>

namespace varve {
namespace {

constexpr double kPriorOfLayer = 0.7;

auto& of_confidence(auto& odds, double confidence) {
  return odds[std::min(static_cast<std::size_t>(confidence * static_cast<double>(odds.size())), odds.size() - 1)];
}

auto& of_match_length(auto& odds, int length) {
  return odds[std::min<std::size_t>(std::bit_width(static_cast<unsigned>(length)), odds.size() - 1)];
}

/// The guesses of the next wider window, if there is one.
int next_wider(int guesses) {
  const auto wider = std::ranges::upper_bound(DraftPolicy::kWindows, guesses + 1);
  return wider != DraftPolicy::kWindows.end() ? *wider - 1 : guesses;
}

}  // namespace

DraftPolicy::Outlook DraftPolicy::outlook(std::span<const double> verified) const {
  double tokens = 1;
  double all_right = 1;
  for (const double chance : verified) {
    all_right *= chance;
    tokens += all_right;
  }
  return {tokens, passes_.seconds(static_cast<int>(verified.size()) + 1) + (1 - all_right) * rewind_.seconds()};
}

double DraftPolicy::tokens_per_second() const { return round_tokens_ / (round_passes_ * passes_.seconds(1)); }

DraftPolicy::Choice DraftPolicy::best(const Chances& chances) const {
  Choice best;
  if (passes_.seconds(1) == 0) return best;  // plain passes come first, to measure the others against
  for (const int rows : kWindows) {
    if (rows - 1 > std::ssize(chances)) break;
    const auto [tokens, seconds] = outlook(std::span(chances).first(rows - 1));
    const double gain = tokens - 1 - tokens_per_second() * (seconds - passes_.seconds(1));
    if (gain > best.gain) best = {rows - 1, gain};
  }
  return best;
}

bool DraftPolicy::wants_step(Chances chances, int most, double rival) const {
  if (std::ssize(chances) >= most || passes_.seconds(1) == 0) return false;
  const Choice so_far = best(chances);
  if (probing() && std::ssize(chances) < next_wider(so_far.guesses)) return true;
  const double in_hand = std::max(so_far.gain, rival);
  const double cost_of_step = tokens_per_second() * step_.seconds();
  for (int steps = 1; std::ssize(chances) < most; ++steps) {
    chances.push_back(of_layer_.chance(kPriorOfLayer));
    if (best(chances).gain - steps * cost_of_step > in_hand) return true;
  }
  return false;
}

int DraftPolicy::commit(const Chances& chances, int steps) {
  int guesses = best(chances).guesses;
  if (probing() && next_wider(guesses) <= std::ssize(chances)) guesses = next_wider(guesses);

  if (passes_.seconds(1) > 0) {
    constexpr double kRate = 1.0 / 16;
    const auto [tokens, seconds] = outlook(std::span(chances).first(guesses));
    round_tokens_ += kRate * (tokens - round_tokens_);
    round_passes_ += kRate * ((seconds + steps * step_.seconds()) / passes_.seconds(1) - round_passes_);
  }
  of_layer_.age();
  for (Odds& odds : by_confidence_) odds.age();
  for (Odds& odds : by_match_length_) odds.age();
  ++rounds_;
  return guesses;
}

double DraftPolicy::layer_chance(double confidence) const {
  return of_confidence(by_confidence_, confidence).chance(confidence);
}

double DraftPolicy::lookup_chance(int match_length) const {
  constexpr double kEvenOddsLength = 4;
  return of_match_length(by_match_length_, match_length).chance(match_length / (match_length + kEvenOddsLength));
}

void DraftPolicy::note_layer_guess(double confidence, bool right) {
  of_layer_.note(right);
  of_confidence(by_confidence_, confidence).note(right);
}

void DraftPolicy::note_lookup_guess(int match_length, bool right) {
  of_match_length(by_match_length_, match_length).note(right);
}

}  // namespace varve
