#include "engine/loop_finder.h"

#include <algorithm>

namespace varve {

bool LoopFinder::ends_in_loop(std::span<const TokenId> reply) {
  const int last = static_cast<int>(reply.size()) - 1;
  matches_.resize(std::min(last, kLongestPassage));
  int longest = 0;
  for (int period = 1; period <= std::ssize(matches_); ++period) {
    int& matches = matches_[period - 1];
    matches = reply[last - period] == reply[last] ? matches + 1 : 0;
    longest = std::max(longest, period + matches);
  }
  return longest >= kLoopTokens;
}

}  // namespace varve
