#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace varve {

/// How long the card takes from one layer's misses to the next layer's, by when the host is asked for them. It may
/// also have waited for pulls in between, so a pass counts with its shortest gap.
class LayerGap {
 public:
  using Clock = std::chrono::steady_clock;

  void note_misses(int bank, Clock::time_point asked, Clock::time_point answered) {
    if (bank == next_bank_) shortest_ = std::min(shortest_, asked - answered_);
    next_bank_ = bank + 1;
    answered_ = answered;
  }

  void end_pass() {
    if (shortest_ != kUnknown) gap_ = std::exchange(shortest_, kUnknown);
    next_bank_ = kNoBank;
  }

  /// Of the last pass in which the host served two layers in a row. Until then it is longer than any copy.
  double seconds() const { return std::chrono::duration<double>(gap_).count(); }

 private:
  static constexpr Clock::duration kUnknown = Clock::duration::max();
  static constexpr int kNoBank = -1;

  int next_bank_ = kNoBank;
  Clock::time_point answered_;
  Clock::duration shortest_ = kUnknown;  // in this pass
  Clock::duration gap_ = kUnknown;
};

}  // namespace varve
