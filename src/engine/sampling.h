#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "base/ids.h"

namespace varve {

struct TokenBias {
  TokenId token;
  float bias;
};

/// How a token is chosen from logits, in this order: bias, penalties, temperature, top-k, top-p, min-p, the draw.
/// The defaults leave the model's distribution as it is.
struct Sampling {
  TokenId first_padding = std::numeric_limits<TokenId>::max();  // ids from this one up are never chosen
  std::vector<TokenBias> logit_bias;

  // Penalties count the tokens of the reply so far, not those of the prompt.
  float repetition_penalty = 1;  // divides a repeated token's logit, or multiplies it if negative
  float presence_penalty = 0;    // then subtracted once
  float frequency_penalty = 0;   // and subtracted for each use

  float temperature = 1;  // 0 takes the highest logit; ties go to the lower id
  int top_k = 0;          // 0 keeps all
  float top_p = 1;        // keeps the fewest tokens that hold this share of what top-k left
  float min_p = 0;        // drops tokens less likely than this share of the likeliest

  /// The draw depends only on this and the token's position, however requests are batched.
  std::uint64_t seed = 0;
};

/// A natural log-probability under the model's own distribution, before any of `Sampling` is applied.
struct TokenLogprob {
  TokenId token;
  float logprob;
};

}  // namespace varve
