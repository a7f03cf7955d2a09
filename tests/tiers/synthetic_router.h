#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "ops/experts.h"

namespace varve::testing {

/// One layer's routing, after what is published of Qwen3.8-Flash-Next: within a topic the top 32, 128 and 256 of 512
/// experts take about 37%, 73% and 93% of uses, a token shares about 36% of its experts with the one before, and
/// another topic favours other experts.
class SyntheticRouter {
 public:
  static constexpr int kExperts = 512;
  static constexpr int kUsed = 10;

  explicit SyntheticRouter(unsigned seed) : random_(seed), by_rank_(kExperts) {
    std::vector<double> weights(kExperts);
    for (int rank = 0; rank < kExperts; ++rank) weights[rank] = std::exp(-rank / 170.0) / std::sqrt(rank + 2.0);
    rank_ = {weights.begin(), weights.end()};
    std::iota(by_rank_.begin(), by_rank_.end(), 0);
    change_topic();
  }

  void change_topic() { std::ranges::shuffle(by_rank_, random_); }

  /// [rows, kUsed].
  std::vector<Route> next(int rows) {
    std::vector<Route> routes;
    for (int row = 0; row < rows; ++row) {
      std::erase_if(chosen_, [&](int) { return random_() % 10 >= 3; });
      while (chosen_.size() < kUsed) {
        const int expert = by_rank_[rank_(random_)];
        if (std::ranges::count(chosen_, expert) == 0) chosen_.push_back(expert);
      }
      for (const int expert : chosen_) routes.push_back({expert, 1});
    }
    return routes;
  }

 private:
  std::mt19937 random_;
  std::discrete_distribution<int> rank_;
  std::vector<int> by_rank_;
  std::vector<int> chosen_;
};

}  // namespace varve::testing
