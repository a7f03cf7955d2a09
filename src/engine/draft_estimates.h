#pragma once

// Running estimates of what drafting costs and brings. They are plain data, and time in them is counted in rounds.

#include <array>
#include <cstdint>

#include "ops/device.h"

namespace varve {

/// The time that some step takes; 0 until it has been measured. A stall, or a first run that is recorded, barely
/// counts.
class StepCost {
 public:
  void note(double seconds);
  double seconds() const { return seconds_; }

 private:
  double seconds_ = 0;
};

/// The time of a pass by its rows: a level, which follows the context's length and the cache's warmth, times a factor
/// for each count of rows. So a count that has not run lately keeps its place among the others.
class PassCosts {
 public:
  void note(int rows, double seconds);
  /// A prompt has been read. While the cache warms up again, a pass says little about its count of rows.
  void expect_drift();
  /// 0 until a pass has been measured.
  double seconds(int rows) const { return level_ * factor(rows); }

 private:
  struct Width {
    double factor = 0;
    int samples = -1;  // the first pass of a shape also pays for recording it
    std::int64_t last_pass = 0;
  };

  double factor(int rows) const;

  std::array<Width, kNarrowRows + 1> widths_;
  double level_ = 0;
  std::int64_t passes_ = 0;
  std::int64_t settled_after_ = 0;  // so many passes
};

/// How often guesses of some kind have been right lately.
class Odds {
 public:
  void note(bool right);
  /// Called once a round, so that a kind which is no longer tried drifts back to its prior.
  void age();
  double chance(double prior) const;

 private:
  double right_ = 0;
  double tried_ = 0;
};

/// The chance that a guess is right, by where it comes from.
class GuessOdds {
 public:
  /// For a guess that the drafter has yet to make.
  double drafter_chance() const;
  /// For one to which it gives this probability.
  double drafter_chance(double confidence) const;
  /// For a guess that goes on from a match of so many tokens.
  double lookup_chance(int match_length) const;

  void note_drafter_guess(double confidence, bool right);
  void note_lookup_guess(int match_length, bool right);
  void age();

 private:
  Odds of_drafter_;
  std::array<Odds, 10> by_confidence_;
  std::array<Odds, 7> by_match_length_;  // by powers of two
};

}  // namespace varve
