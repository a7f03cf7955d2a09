#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/draft_estimates.h"

namespace varve {

/// For each guess of a draft, the chance that it is right if those before it are.
using Chances = std::vector<double>;

/// Decides how much to draft and to verify, for one number of replies that share their passes. It is plain data, and is
/// told what things took. The rows of a pass go to the likeliest guesses, whichever reply they are for.
///
/// The gain of a choice is the tokens that it is expected to add to a round, less those that its extra time would have
/// given at the present rate. Always taking the highest gain makes that rate the highest.
class DraftPolicy {
 public:
  /// The rows that a pass with guesses may have. Each count is a recording on a card, so the wide ones are thinned out.
  static constexpr std::array kWindows = {1, 2, 3, 4, 5, 6, 8, 12, kNarrowRows};
  /// One round in so many tries a little more than seems to pay, in case things have changed.
  static constexpr int kRoundsPerProbe = 32;

  struct Choice {
    int guesses = 0;  // of all replies
    double gain = 0;
  };

  /// A step of the drafter costs the same however many of its `step_guesses` for each reply are taken.
  explicit DraftPolicy(int replies, int step_guesses = 1) : replies_(replies), step_guesses_(step_guesses) {}

  /// Begins the deciding for a round, in which the lookup has found these drafts.
  void begin_round(std::span<const Chances> found);

  /// How many of the guesses of `drafts`, each for another reply, are worth verifying.
  Choice best(std::span<const Chances> drafts) const { return best_of(ranked(drafts)); }
  /// Whether the drafter, which has made these `drafts` and may make each `most` long, should add a guess of about
  /// `next_chance` to each, when a gain of `rival` can be had without it.
  bool wants_guess(std::vector<Chances> drafts, double next_chance, int most, double rival) const;
  /// Ends the deciding for a round, in which the drafter `made` so many guesses for each reply. Returns how many of
  /// each draft to verify.
  std::vector<int> commit(std::span<const Chances> drafts, int made);

  void note_prompt() { passes_.expect_drift(); }
  void note_pass(int rows, double seconds) { passes_.note(rows, seconds); }
  void note_step(bool first, double seconds) { (first ? first_step_ : later_step_).note(seconds); }
  void note_rewind(double seconds) { rewind_.note(seconds); }

 private:
  struct Outlook {
    double tokens;
    double seconds;
  };

  enum class Writing { kNewText, kCopying };

  /// Averages over recent rounds. Time is in plain passes, so that it stays true as they speed up or slow down.
  struct Pace {
    double tokens;
    double passes = 1;
  };

  struct Guess {
    int draft;
    double chance;
    double chance_with_earlier;
  };

  /// Likeliest first.
  static std::vector<Guess> ranked(std::span<const Chances> drafts);
  Choice best_of(std::span<const Guess> guesses) const;
  Outlook outlook(std::span<const Guess> verified) const;
  /// The guesses of the next wider window, if there is one.
  int next_wider(int guesses) const;
  double plain_seconds() const { return passes_.seconds(replies_); }
  double tokens_per_second() const;
  double drafting_seconds(int guesses) const;
  bool probing() const { return rounds_ % kRoundsPerProbe == kRoundsPerProbe - 1; }

  int replies_;
  int step_guesses_;
  PassCosts passes_;
  /// The first step of a round also takes in the tokens that were kept, and on a card it waits for the rewind.
  StepCost first_step_, later_step_, rewind_;
  /// What a round leaves undone is written at the pace of its own kind.
  Writing writing_ = Writing::kNewText;
  Pace of_new_text_{static_cast<double>(replies_)};
  Pace of_copying_ = of_new_text_;
  std::int64_t rounds_ = 0;
};

}  // namespace varve
