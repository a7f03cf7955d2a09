#include "engine/sampler.h"

#include <algorithm>
#include <cmath>

namespace varve {
namespace {

/// Below this, dividing by the temperature overflows, and the draw is as good as greedy.
constexpr float kColdest = 1e-6F;

/// The output function of SplitMix64.
std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

bool has_penalty(const Sampling& sampling) {
  return sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
}

}  // namespace

double keyed_uniform(std::uint64_t seed, int position) {
  constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15;
  const std::uint64_t bits = scramble(scramble(seed) + kStride * (static_cast<std::uint64_t>(position) + 1));
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

TokenId Sampler::sample(std::span<const float> logits, int position) {
  index_.build(adjusted(logits).first(std::min<std::size_t>(logits.size(), sampling_.first_padding)));
  const bool greedy = sampling_.temperature < kColdest;
  const TokenId token = greedy ? index_.best().token : draw(keyed_uniform(sampling_.seed, position));
  if (has_penalty(sampling_)) ++uses_[token];
  return token;
}

std::span<const float> Sampler::adjusted(std::span<const float> logits) {
  if (sampling_.logit_bias.empty() && uses_.empty()) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : sampling_.logit_bias) adjusted_[token] += bias;
  for (const auto& [token, uses] : uses_) {
    float& logit = adjusted_[token];
    logit = logit > 0 ? logit / sampling_.repetition_penalty : logit * sampling_.repetition_penalty;
    logit -= sampling_.presence_penalty + sampling_.frequency_penalty * static_cast<float>(uses);
  }
  return adjusted_;
}

/// What top-k, top-p and min-p leave, best first. Never empty.
std::span<const Candidate> Sampler::survivors() {
  const float temperature = sampling_.temperature;
  const auto head = [&](std::span<const Candidate> ranked, double total) {
    std::size_t kept = 0;
    for (double held = 0; kept < ranked.size() && (kept == 0 || held < sampling_.top_p * total); ++kept) {
      const float weight = index_.weight(ranked[kept].logit, temperature);
      if (weight < sampling_.min_p) break;
      held += weight;
    }
    return ranked.first(kept);
  };

  if (sampling_.top_k > 0) {
    const std::span<const Candidate> ranked = index_.highest(sampling_.top_k);
    double total = 0;
    for (const Candidate& candidate : ranked) total += index_.weight(candidate.logit, temperature);
    return head(ranked, total);
  }

  // Rank ever more tokens until the cut falls among them, so that the cost follows the number that survive.
  const double total = index_.total_weight(temperature);
  for (std::size_t count = 32;; count *= 8) {
    const std::span<const Candidate> kept = head(index_.highest(count), total);
    if (kept.size() < count) return kept;
  }
}

TokenId Sampler::draw(double share) {
  const float temperature = sampling_.temperature;
  if (sampling_.top_k == 0 && sampling_.top_p >= 1 && sampling_.min_p <= 0) return index_.quantile(temperature, share);

  const std::span<const Candidate> kept = survivors();
  double total = 0;
  for (const Candidate& candidate : kept) total += index_.weight(candidate.logit, temperature);
  double left = share * total;
  for (const Candidate& candidate : kept) {
    left -= index_.weight(candidate.logit, temperature);
    if (left < 0) return candidate.token;
  }
  return kept.front().token;
}

Logprobs logprobs(std::span<const float> logits, TokenId chosen, int count) {
  LogitIndex index;
  index.build(logits);
  const float normaliser = index.best().logit + static_cast<float>(std::log(index.total_weight(1)));
  Logprobs result{.chosen = logits[chosen] - normaliser};
  for (const auto& [token, logit] : index.highest(count)) result.likeliest.push_back({token, logit - normaliser});
  return result;
}

}  // namespace varve
