#pragma once

#include <span>
#include <vector>

#include "base/ids.h"

namespace varve {

/// Notices a reply that has become one passage over and over.
class LoopFinder {
 public:
  static constexpr int kLongestPassage = 1024;
  /// Far more than a table of zeros or a rule of dashes that is meant.
  static constexpr int kLoopTokens = 4096;

  /// Called for each token of `reply`, which ends with it. True if its last kLoopTokens are such a loop.
  bool ends_in_loop(std::span<const TokenId> reply);

 private:
  std::vector<int> matches_;  // for each period from 1, how many of the last tokens equal the one so far before
};

}  // namespace varve
