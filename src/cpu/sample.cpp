#include "cpu/sample.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/logits.h"

namespace varve::cpu {
namespace {

/// The luckiest token is also the luckiest of those kept, if it is kept. If not, the draw is repeated among those that
/// rank before it, so nothing is sorted for top-p or min-p. `total` is the weight of all tokens.
Candidate draw_within_cuts(const LogitIndex& index, const SampleRow& row, double total) {
  std::vector<Candidate> rivals;
  const auto weight = [&](const Candidate& candidate) { return index.weight(candidate.logit, row.temperature); };
  const auto luck = [&](const Candidate& candidate) { return perturbed(candidate, row.temperature, row.noise); };
  const auto weight_of_rivals = [&] {
    return std::transform_reduce(rivals.begin(), rivals.end(), 0.0, std::plus<double>(), weight);
  };
  const auto luckiest_rival = [&] { return *std::ranges::max_element(rivals, {}, luck); };

  Candidate drawn{};
  if (row.top_k > 0) {
    rivals = index.highest(row.top_k);
    total = weight_of_rivals();
    drawn = luckiest_rival();
  } else {
    drawn = index.draw(row.temperature, row.noise);
    rivals = index.reaching(drawn.logit);
  }
  for (;; drawn = luckiest_rival()) {
    std::erase_if(rivals, [&](const Candidate& rival) { return !ranks_before(rival, drawn); });
    const bool cut = weight(drawn) < row.min_p || (row.top_p < 1 && weight_of_rivals() >= row.top_p * total);
    if (!cut || rivals.empty()) return drawn;
  }
}

TokenChoice choose_by_score(std::span<const float> scores, const SampleRow& row) {
  const LogitIndex index(scores);
  if (!index.finite()) return {TokenChoice::kNone};
  const double total = index.total_weight(row.draws() ? row.temperature : 1);
  TokenChoice choice{.token = index.best().token, .confidence = static_cast<float>(1 / total)};
  if (row.cuts()) {
    choice.token = draw_within_cuts(index, row, total).token;
  } else if (row.draws()) {
    choice.token = index.draw(row.temperature, row.noise).token;
  }
  return choice;
}

TokenChoice with_logprobs(TokenChoice choice, std::span<const float> logits) {
  const LogitIndex index(logits);
  if (!index.finite()) return {TokenChoice::kNone};
  const float normaliser = index.best().logit + static_cast<float>(std::log(index.total_weight(1)));
  choice.logprob = logits[choice.token] - normaliser;
  for (const auto& [token, logit] : index.highest(kMaxLikeliest)) {
    choice.likeliest[choice.likeliest_count++] = {token, logit - normaliser};
  }
  return choice;
}

}  // namespace

TokenChoice choose(std::span<const float> logits, const SampleRow& row) {
  std::span<const float> scores = logits;
  std::vector<float> adjusted;
  if (row.adjustment_count > 0 || row.allowed != nullptr) {
    adjusted.assign(logits.begin(), logits.end());
    for (const Adjustment& adjustment : std::span(row.adjustments, row.adjustment_count)) {
      adjusted[adjustment.token] = adjustment.score(logits[adjustment.token]);
    }
    for (TokenId token = 0; row.allowed != nullptr && token < std::ssize(logits); ++token) {
      if (!row.allows(token)) adjusted[token] = -std::numeric_limits<float>::infinity();
    }
    scores = adjusted;
  }
  const TokenChoice choice =
      choose_by_score(scores.first(std::min<std::size_t>(scores.size(), row.first_padding)), row);
  return row.logprobs && choice.token != TokenChoice::kNone ? with_logprobs(choice, logits) : choice;
}

}  // namespace varve::cpu
