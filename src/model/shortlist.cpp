#include "model/shortlist.h"

#include <algorithm>

#include "base/portable.h"

namespace varve {

Shortlist::Shortlist(int vocabulary, int eighths)
    : vocabulary_(vocabulary),
      last_(eighths == kWhole ? 0 : repeated_rows(vocabulary)),
      first_(ceil_div((vocabulary - last_) * eighths, kWhole)) {}

int Shortlist::repeated_rows(int vocabulary) {
  constexpr int kTokensPerRow = 256;  // Qwen's markers and the padding after them are a nine-hundredth
  return kTileRows * std::min(ceil_div(vocabulary, kTokensPerRow * kTileRows), vocabulary / kTileRows);
}

int Shortlist::eighths_for(std::span<const TokenId> text, int vocabulary) {
  constexpr std::size_t kRecentTokens = 256;
  // In hundredths of a round. A draft's heads take five or more, and a hundredth of the tokens unlisted costs one.
  constexpr double kCostOfAnEighth = 5.0 / kWhole, kMostUnlisted = 3;
  const std::span recent = text.last(std::min(text.size(), kRecentTokens));
  int best = kWhole;
  double least_cost = kWhole * kCostOfAnEighth;
  for (int eighths = kWhole - 1; eighths > 0 && !recent.empty(); --eighths) {
    const Shortlist list(vocabulary, eighths);
    const auto lacking = std::ranges::count_if(recent, [&](TokenId token) { return list.lacks(token); });
    const double unlisted = 100 * static_cast<double>(lacking) / static_cast<double>(recent.size());
    if (unlisted > kMostUnlisted) break;
    if (const double cost = eighths * kCostOfAnEighth + unlisted; cost < least_cost) {
      least_cost = cost;
      best = eighths;
    }
  }
  return best;
}

Matrix Shortlist::rows_of(Matrix head) const {
  head.data -= static_cast<std::size_t>(last_ / kTileRows) * head.tile_bytes;
  head.rows = last_ + first_;
  return head;
}

}  // namespace varve
