#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/draft_estimates.h"

namespace varve {

/// For each guess of a draft, the chance that it is right if those before it are.
using Chances = std::vector<double>;

/// Decides how much to draft and to verify. It is plain data, and is told what things took.
///
/// The gain of a choice is the tokens that it is expected to add to a round, less those that its extra time would have
/// given at the present rate. Always taking the highest gain makes that rate the highest.
class DraftPolicy {
 public:
  /// The rows that a pass may have. Each count is a recording on a card, so the wide ones are thinned out.
  static constexpr std::array kWindows = {1, 2, 3, 4, 5, 6, 8, 12, kNarrowRows};
  /// One round in so many tries a little more than seems to pay, in case things have changed.
  static constexpr int kRoundsPerProbe = 32;

  struct Choice {
    int guesses = 0;
    double gain = 0;
  };

  /// How many of the guesses are worth verifying.
  Choice best(const Chances& chances) const;
  /// Whether the draft layer, which has made guesses of these `chances` and may make `most`, should make another, when
  /// a gain of `rival` can be had without it.
  bool wants_step(Chances chances, int most, double rival) const;
  /// Ends the deciding for a round, in which the layer took `steps`. Returns the number of guesses to verify.
  int commit(const Chances& chances, int steps);

  /// For a guess to which the draft layer gives this probability.
  double layer_chance(double confidence) const;
  /// For a guess that goes on from a match of so many tokens.
  double lookup_chance(int match_length) const;

  void note_layer_guess(double confidence, bool right);
  void note_lookup_guess(int match_length, bool right);
  void note_pass(int rows, double seconds) { passes_.note(rows, seconds); }
  void note_step(double seconds) { step_.note(seconds); }
  void note_rewind(double seconds) { rewind_.note(seconds); }

 private:
  struct Outlook {
    double tokens;
    double seconds;
  };

  Outlook outlook(std::span<const double> verified) const;
  double tokens_per_second() const;
  bool probing() const { return rounds_ % kRoundsPerProbe == kRoundsPerProbe - 1; }

  PassCosts passes_;
  StepCost step_, rewind_;
  Odds of_layer_;
  std::array<Odds, 10> by_confidence_;
  std::array<Odds, 7> by_match_length_;  // by powers of two
  /// Averages over recent rounds. Time is in passes of one row, so that it stays true as they speed up or slow down.
  double round_tokens_ = 1;
  double round_passes_ = 1;
  std::int64_t rounds_ = 0;
};

}  // namespace varve
