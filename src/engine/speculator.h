#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/draft_policy.h"
#include "engine/job.h"

namespace varve {

/// Seconds since any fixed time.
using SecondsClock = std::function<double()>;
double steady_seconds();

/// Writes replies in rounds: it guesses some tokens of each, reads them in one pass behind the last sampled tokens, and
/// keeps a reply's guesses for as long as each is the very token that its job samples in that place.
class Speculator {
 public:
  Speculator(Executor& executor, SecondsClock clock);

  /// Gives each of fewer than kNarrowRows jobs that are decoding at least one token. If it throws OutOfMemory, no job
  /// has changed.
  void run_round(std::span<Job* const> jobs);

 private:
  struct Draft {
    Tokens tokens;
    Chances chances;
    std::vector<double> confidences;  // only if the drafter made it
  };

  static std::vector<Chances> chances_of(std::span<const Draft> drafts);
  DraftPolicy& policy() { return policies_[jobs_.size() - 1]; }
  int most_guesses(const Job& job) const;
  Draft look_up(Job& job);
  std::vector<Draft> ask_drafter(double rival_gain);
  /// False if the drafter's logits were no numbers.
  bool add_guess(Draft& draft, const TokenChoice& guess);
  Draft better_of(Draft guessed, const Draft& copied, int most);
  void verify(std::span<const Draft> drafts, std::span<const int> counts);
  void judge(const Draft& guessed, std::span<const TokenId> sampled);

  Executor& executor_;
  SecondsClock clock_;
  Drafting drafting_;
  GuessOdds odds_;
  std::vector<DraftPolicy> policies_;  // for each number of jobs from 1
  std::span<Job* const> jobs_;         // of the round under way
};

}  // namespace varve
