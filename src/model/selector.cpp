#include "model/selector.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/block_weights.h"
#include "model/table_rows.h"

namespace varve {

Selector::Selector(const ModelFile& file, const BlockConfig& config)
    : predecessors_(file.tensor(kPredecessorTensor)),
      successors_(file.tensor(kSuccessorTensor)),
      considered_(config.candidates),
      wanted_(config.selector_rank),
      successor_(config.selector_rank) {}

TokenChoice Selector::pick(const DraftCandidate* candidates, const float* hidden, TokenId before) {
  if (before == TokenChoice::kNone) return {TokenChoice::kNone};
  const DraftCandidate* end =
      std::ranges::find(candidates, candidates + considered_, DraftCandidate::kNone, &DraftCandidate::token);
  const std::span possible(candidates, end);
  for (const DraftCandidate& candidate : possible) prefetch_row(successors_, candidate.token);
  look_up_row(predecessors_, before, wanted_);
  for (std::size_t i = 0; i < wanted_.size(); ++i) wanted_[i] *= hidden[i];

  std::vector<float> scores;
  for (const auto [token, logit] : possible) {
    look_up_row(successors_, token, successor_);
    scores.push_back(std::transform_reduce(wanted_.begin(), wanted_.end(), successor_.begin(), logit));
  }
  const auto best = std::ranges::max_element(scores);
  float total = 0;
  for (const float score : scores) total += std::exp(score - *best);
  if (std::isnan(total) || scores.empty()) return {TokenChoice::kNone};
  return {candidates[best - scores.begin()].token, 1 / total};
}

}  // namespace varve
