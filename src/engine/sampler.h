#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/logits.h"
#include "engine/sampling.h"

namespace varve {

/// A number in [0, 1) that depends on nothing but its arguments.
double keyed_uniform(std::uint64_t seed, int position);

/// Chooses the tokens of one reply.
class Sampler {
 public:
  /// The biased tokens must be in the vocabulary.
  explicit Sampler(Sampling sampling) : sampling_(std::move(sampling)) {}

  /// Chooses the token that will stand at `position` of the sequence, and counts it for the penalties.
  TokenId sample(std::span<const float> logits, int position);

 private:
  std::span<const float> adjusted(std::span<const float> logits);
  std::span<const Candidate> survivors();
  TokenId draw(double share);

  Sampling sampling_;
  std::unordered_map<TokenId, int> uses_;
  std::vector<float> adjusted_;
  LogitIndex index_;
};

struct Logprobs {
  float chosen;
  std::vector<TokenLogprob> likeliest;  // best first
};

/// The log-softmax of `logits` at `chosen`, and at the `count` likeliest tokens.
Logprobs logprobs(std::span<const float> logits, TokenId chosen, int count);

}  // namespace varve
