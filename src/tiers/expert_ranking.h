#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/experts.h"

namespace varve {

/// An expert among those of all the layers on a card.
using ExpertId = std::int32_t;
inline constexpr ExpertId kNoExpert = -1;

/// Guesses how soon each expert will be used again: its decayed count of uses, divided by the time since the last.
class ExpertRanking {
 public:
  explicit ExpertRanking(int experts) : uses_(experts) {}

  void begin_pass(int rows);
  /// `routes` are one layer's, [rows, used], and `first` is that layer's expert 0.
  void observe(ExpertId first, std::span<const Route> routes, int used);

  /// 0 for an expert that was never used.
  float score(ExpertId expert) const {
    const Uses& uses = uses_[expert];
    const auto age = static_cast<float>(now_ - uses.last);
    return uses.count * decay(age) / (age + kYouthTicks);
  }

 private:
  /// A narrow pass takes two ticks, and a row of a prompt one. The clock may wrap around.
  using Tick = std::uint32_t;
  static constexpr float kHalfLifeTicks = 340;
  /// Added to every age, so that one use a moment ago does not outrank steady use.
  static constexpr float kYouthTicks = 8;

  struct Uses {
    float count = 0;  // as it was at `last`
    Tick last = 0;
  };

  static float decay(float age) { return std::exp2(age * (-1 / kHalfLifeTicks)); }
  void count(ExpertId first, std::span<const Route> routes, Tick when, float weight);

  std::vector<Uses> uses_;
  Tick now_ = 0;
  bool narrow_ = true;
};

}  // namespace varve
