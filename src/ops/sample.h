#pragma once

#include "base/portable.h"

namespace varve {

/// A token's score is x = logit + bias, then x / repetition if that is positive or else x * repetition, less `penalty`.
struct alignas(16) Adjustment {
  int32_t token;
  float bias = 0;
  float repetition = 1;
  float penalty = 0;

  VARVE_INLINE constexpr float score(float logit) const {
    const float biased = logit + bias;
    return (biased > 0 ? biased / repetition : biased * repetition) - penalty;
  }
};

inline constexpr int kMaskWordBits = 32;

VARVE_INLINE constexpr int mask_words(int vocabulary) { return ceil_div(vocabulary, kMaskWordBits); }

/// How one row's token is chosen. The defaults take the highest logit.
struct SampleRow {
  const Adjustment* adjustments = nullptr;  // each for another token of the vocabulary, in any order
  int32_t adjustment_count = 0;
  int32_t first_padding = INT32_MAX;
  float temperature = 0;  // 0, or large enough to divide by
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  uint64_t noise = 0;
  bool logprobs = false;
  const uint32_t* allowed = nullptr;  // [mask_words(vocabulary)], a bit for each token, lowest first; null allows all

  VARVE_INLINE constexpr bool allows(int32_t token) const {
    return allowed == nullptr || (allowed[token / kMaskWordBits] >> token % kMaskWordBits & 1) != 0;
  }
  VARVE_INLINE constexpr bool draws() const { return temperature > 0; }
  VARVE_INLINE constexpr bool cuts() const { return draws() && (top_k > 0 || top_p < 1 || min_p > 0); }
};

/// A natural log-probability under the softmax of the plain logits.
struct TokenLogprob {
  int32_t token;
  float logprob;
};

inline constexpr int kMaxLikeliest = 20;

struct TokenChoice {
  static constexpr int32_t kNone = -1;

  int32_t token;     // kNone, and nothing else is set, unless the highest score is finite
  float confidence;  // the first token's share of all weight; a row that does not draw is weighed at temperature 1

  // Only for a row that asks for logprobs.
  float logprob;
  int32_t likeliest_count;  // all that are possible, up to kMaxLikeliest
  TokenLogprob likeliest[kMaxLikeliest];
};

/// Chooses a token for each row of logits. Tokens are ranked by score, and ties go to the lower id. Padding is
/// impossible, as is a token that is not allowed, or a score of NaN or -infinity. At temperature 0 the first is chosen.
/// Otherwise a token weighs exp((score - first score) / temperature), and after the first only those are kept that
///   are among the first top_k, unless that is 0,
///   have less than top_p of the weight of those top_k before them, unless that is 1,
///   and weigh at least min_p.
/// The choice is the one kept with the highest  score - temperature * log(-log(1 - token_uniform(noise, token))).
/// That is a draw by weight, and one that rounding in the logits changes only at a near-tie.
struct Sample {
  int32_t rows;
  int32_t vocabulary;
  const float* logits;        // [rows, vocabulary], aligned only as a float
  const SampleRow* settings;  // [rows]; like their adjustments and masks, no op of the pass writes them
  bool logprobs;              // whether any row may ask for them
  TokenChoice* choices;       // [rows]; may be mapped memory
};

/// Value `index` of SplitMix64 from the state `key`.
VARVE_INLINE constexpr uint64_t keyed_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + 0x9e3779b97f4a7c15 * (index + 1);
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// In (0, 1), and finest near 0, where unlikely tokens win.
VARVE_INLINE constexpr float token_uniform(uint64_t noise, int32_t token) {
  constexpr float kBelowOne = 0x1.fffffep-1F;
  const float value = static_cast<float>(keyed_bits(noise, token) >> 1 | 1) * 0x1p-63F;
  return value < kBelowOne ? value : kBelowOne;
}

}  // namespace varve
