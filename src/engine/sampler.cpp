#include "engine/sampler.h"

#include <algorithm>
#include <cmath>

namespace varve {
namespace {

/// Below this, dividing by the temperature overflows, and the draw is as good as greedy.
constexpr float kColdest = 1e-6F;

bool counts_uses(const Sampling& sampling) {
  return sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
}

float penalty_for(const DryPenalty& dry, int repeated) {
  constexpr double kHighest = 1e30;  // finite, so that some token is always possible
  return static_cast<float>(std::min(dry.multiplier * std::pow(dry.base, repeated - dry.allowed_length), kHighest));
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, std::span<const TokenId> prompt, bool logprobs)
    : sampling_(sampling),
      common_{.first_padding = sampling.first_padding,
              .temperature = sampling.temperature < kColdest ? 0 : sampling.temperature,
              .top_k = sampling.top_k,
              .top_p = sampling.top_p,
              .min_p = sampling.min_p,
              .logprobs = logprobs},
      length_(static_cast<int>(prompt.size())) {
  for (const auto& [token, bias] : sampling.logit_bias) {
    const std::size_t place = place_of(token);
    standing_[place].bias += bias;
  }
  if (sampling.dry.multiplier > 0 && sampling.dry.last_tokens > 0) repeats_.emplace(sampling.dry, prompt);
}

void Sampler::push(TokenId token) {
  ++length_;
  count(token, 1);
  if (repeats_) repeats_->push(token);
}

void Sampler::pop(TokenId token) {
  --length_;
  count(token, -1);
  if (repeats_) repeats_->pop();
}

void Sampler::count(TokenId token, int change) {
  if (!counts_uses(sampling_)) return;
  const std::size_t place = place_of(token);
  const int uses = uses_[place] += change;
  standing_[place].repetition = uses > 0 ? sampling_.repetition_penalty : 1;
  standing_[place].penalty =
      uses > 0 ? sampling_.presence_penalty + sampling_.frequency_penalty * static_cast<float>(uses) : 0;
}

std::size_t Sampler::place_of(TokenId token) {
  const auto [entry, added] = places_.try_emplace(token, standing_.size());
  if (added) {
    standing_.push_back({token});
    uses_.push_back(0);
  }
  return entry->second;
}

std::span<SampleRow> Sampler::rows(std::span<const TokenId> guesses) {
  rows_.clear();
  adjustments_.clear();
  add_row();
  for (const TokenId guess : guesses) {
    push(guess);
    add_row();
  }
  for (auto guess = guesses.rbegin(); guess != guesses.rend(); ++guess) pop(*guess);

  const Adjustment* next = adjustments_.data();
  for (SampleRow& row : rows_) {
    row.adjustments = next;
    next += row.adjustment_count;
  }
  return rows_;
}

void Sampler::add_row() {
  const std::size_t first = adjustments_.size();
  adjustments_.insert(adjustments_.end(), standing_.begin(), standing_.end());
  for (const auto& [token, repeated] : repeats_ ? repeats_->find() : std::span<const Repeat>()) {
    const auto known = places_.find(token);
    Adjustment& adjustment =
        known != places_.end() ? adjustments_[first + known->second] : adjustments_.emplace_back(Adjustment{token});
    adjustment.penalty += penalty_for(sampling_.dry, repeated);
  }
  SampleRow& row = rows_.emplace_back(common_);
  row.adjustment_count = static_cast<int>(adjustments_.size() - first);
  row.noise = keyed_bits(keyed_bits(sampling_.seed, 0), length_);
}

}  // namespace varve
