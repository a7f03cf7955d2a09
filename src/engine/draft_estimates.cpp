#include "engine/draft_estimates.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace varve {
namespace {

/// No measurement counts as more than this many times what was expected.
constexpr double kLargestSurprise = 2;
constexpr int kFewSamples = 2;

auto& of_confidence(auto& odds, double confidence) {
  return odds[std::min(static_cast<std::size_t>(confidence * static_cast<double>(odds.size())), odds.size() - 1)];
}

auto& of_match_length(auto& odds, int length) {
  return odds[std::min<std::size_t>(std::bit_width(static_cast<unsigned>(length)), odds.size() - 1)];
}

}  // namespace

void StepCost::note(double seconds) {
  constexpr double kRate = 1.0 / 16;
  if (seconds_ == 0 || seconds * kLargestSurprise < seconds_) {
    seconds_ = seconds;
  } else {
    seconds_ += kRate * (std::min(seconds, kLargestSurprise * seconds_) - seconds_);
  }
}

/// A count that is not measured yet is priced hopefully from the nearest below it, so that it gets tried. One that has
/// run only a few times may have met a cold cache, and costs at most its share of rows more.
double PassCosts::factor(int rows) const {
  constexpr double kHopedCostOfRow = 0.05;
  constexpr double kRowsOfFixedCost = 3;
  const Width& own = widths_[rows];
  if (own.samples > kFewSamples) return own.factor;
  int below = rows - 1;
  while (below > 0 && widths_[below].samples <= 0) --below;
  if (below <= 0) return own.samples > 0 ? own.factor : 1 + kHopedCostOfRow * (rows - 1);
  if (own.samples <= 0) return factor(below) * (1 + kHopedCostOfRow * (rows - below));
  return std::min(own.factor, factor(below) * (rows + kRowsOfFixedCost) / (below + kRowsOfFixedCost));
}

void PassCosts::note(int rows, double seconds) {
  constexpr double kLevelRate = 1.0 / 4;
  constexpr double kLeastFactorRate = 1.0 / 32;
  constexpr double kPassesToGoStale = 32;
  Width& width = widths_.at(rows);
  if (width.samples < 0 || seconds <= 0) {
    width.samples = std::max(width.samples, 0);
    return;
  }
  const double expected_factor = width.samples > 0 ? width.factor : factor(rows);  // without the hope
  if (level_ == 0) level_ = seconds / expected_factor;
  double surprise = seconds / (level_ * expected_factor);
  if (width.samples > 0) surprise = std::min(surprise, kLargestSurprise);

  const bool settling = passes_ < settled_after_;
  if (settling && width.samples > kFewSamples) {
    level_ *= std::sqrt(surprise);
    width.last_pass = ++passes_;
    return;
  }
  // The less the factor is to be trusted, the more of the surprise is put down to it.
  const double staleness = std::min(static_cast<double>(++passes_ - width.last_pass) / kPassesToGoStale, 1.0) / 2;
  const int samples = std::min(width.samples + 1, settling ? kFewSamples : static_cast<int>(1 / kLeastFactorRate));
  const double share = std::max(1.0 / samples, staleness);
  level_ *= std::pow(surprise, kLevelRate * (1 - share));
  width = {expected_factor * std::pow(surprise, share), samples, passes_};
}

void PassCosts::expect_drift() {
  constexpr int kPassesToSettle = 16;
  settled_after_ = passes_ + kPassesToSettle;
}

void Odds::note(bool right) {
  right_ += right ? 1 : 0;
  tried_ += 1;
}

void Odds::age() {
  constexpr double kMemoryRounds = 128;
  constexpr double kKept = 1 - 1 / kMemoryRounds;
  constexpr double kNegligible = 1e-6;
  if (tried_ < kNegligible) return;
  right_ *= kKept;
  tried_ *= kKept;
}

double Odds::chance(double prior) const {
  constexpr double kPriorGuesses = 2;
  return (right_ + kPriorGuesses * prior) / (tried_ + kPriorGuesses);
}

double GuessOdds::drafter_chance() const {
  constexpr double kPrior = 0.7;
  return of_drafter_.chance(kPrior);
}

double GuessOdds::drafter_chance(double confidence) const {
  return of_confidence(by_confidence_, confidence).chance(confidence);
}

double GuessOdds::lookup_chance(int match_length) const {
  constexpr double kEvenOddsLength = 4;
  return of_match_length(by_match_length_, match_length).chance(match_length / (match_length + kEvenOddsLength));
}

void GuessOdds::note_drafter_guess(double confidence, bool right) {
  of_drafter_.note(right);
  of_confidence(by_confidence_, confidence).note(right);
}

void GuessOdds::note_lookup_guess(int match_length, bool right) {
  of_match_length(by_match_length_, match_length).note(right);
}

void GuessOdds::age() {
  of_drafter_.age();
  for (Odds& odds : by_confidence_) odds.age();
  for (Odds& odds : by_match_length_) odds.age();
}

}  // namespace varve
