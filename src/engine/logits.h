#pragma once

#include <span>
#include <vector>

#include "base/ids.h"

namespace varve {

struct Candidate {
  TokenId token;
  float logit;
};

/// Answers questions about one row of logits without sorting it. One vectorised pass notes the highest logit of each
/// small block, and searches then open only the blocks that can matter. NaN counts as impossible.
class LogitIndex {
 public:
  /// `logits` must outlive the questions. Throws Error unless the highest is finite.
  void build(std::span<const float> logits);

  /// Ties go to the lower id.
  Candidate best() const { return best_; }
  /// The `count` highest (or all, if there are fewer), best first. Valid until the next call.
  std::span<const Candidate> highest(std::size_t count);

  /// exp((logit - highest logit) / temperature)
  float weight(float logit, float temperature) const;
  /// The sum of all weights.
  double total_weight(float temperature);
  /// The token at which the weights, summed in order of id, pass `share` of their total. 0 <= share < 1.
  TokenId quantile(float temperature, double share);

 private:
  std::span<const float> block(std::size_t index) const;

  std::span<const float> logits_;
  Candidate best_{};
  std::vector<float> block_highest_, block_weights_, leaders_;
  std::vector<Candidate> candidates_;
};

}  // namespace varve
