#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/repeat_finder.h"
#include "engine/sampling.h"
#include "ops/sample.h"

namespace varve {

/// Tells the device how to choose the tokens of one reply. It keeps what the penalties need to know of the text.
class Sampler {
 public:
  /// The biased tokens must be in the vocabulary.
  Sampler(const Sampling& sampling, std::span<const TokenId> prompt, bool logprobs = false);

  /// Adds a token to the reply.
  void push(TokenId token);
  /// For the next token, and then for the one after each guess, as if those were right. Valid until the next call.
  std::span<SampleRow> rows(std::span<const TokenId> guesses = {});

 private:
  void pop(TokenId token);
  void count(TokenId token, int change);
  std::size_t place_of(TokenId token);
  void add_row();

  Sampling sampling_;
  SampleRow common_;
  int length_;
  std::optional<RepeatFinder> repeats_;

  // Of each token that has been biased or counted.
  std::unordered_map<TokenId, std::size_t> places_;
  std::vector<Adjustment> standing_;
  std::vector<int> uses_;

  std::vector<SampleRow> rows_;
  std::vector<Adjustment> adjustments_;  // of each row in turn
};

}  // namespace varve
