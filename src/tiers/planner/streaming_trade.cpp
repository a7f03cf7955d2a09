#include "tiers/planner/streaming_trade.h"

#include <algorithm>

#include "ops/attention.h"
#include "tiers/planner/prediction.h"

namespace varve {
namespace {

/// Of a sequence's KV, stubs and the draft layer's pages stay on the card; and of a whole context's, the hot parts.
constexpr double kStayingShare = 0.15;
constexpr double kHotShare = 0.08;
/// The CPU and the link share missed experts, while KV has only the link.
constexpr std::uint64_t kCostOfKv = 2;
constexpr int kStepTokens = 8192;

}  // namespace

double StreamingTrade::kv_bytes(int tokens) const { return static_cast<double>(page_bytes_) * tokens / kPageTokens; }

double StreamingTrade::missed_share(double kv_bytes_on_card) const {
  return missed_uses((room_bytes_ - kv_bytes_on_card) / static_cast<double>(layers_.expert_bytes));
}

std::uint64_t StreamingTrade::spared_bytes(int tokens) const {
  if (layers_.expert_bytes == 0) return 0;
  const double staying = kStayingShare * kv_bytes(tokens) + kHotShare * kv_bytes(context_);
  const double share = std::max(missed_share(kv_bytes(tokens)) - missed_share(staying), 0.0);
  return static_cast<std::uint64_t>(share * static_cast<double>(layers_.token_expert_bytes));
}

std::uint64_t StreamingTrade::fetched_bytes() const { return page_bytes_ * selected_tokens_ / kPageTokens; }

int StreamingTrade::break_even_tokens() const {
  int tokens = kStepTokens;
  while (tokens < context_ && spared_bytes(tokens) <= kCostOfKv * fetched_bytes()) tokens += kStepTokens;
  return std::min(tokens, context_);
}

}  // namespace varve
