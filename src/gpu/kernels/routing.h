#pragma once

#include "gpu/primitives.h"
#include "ops/experts.h"

namespace varve::gpu {

/// Unsigned keys that order as the scores do. Zero is below them all, and marks an expert as taken.
VARVE_DEVICE uint32_t key_of(float score) {
  const uint32_t bits = float_to_bits(score + 0.0f);  // -0 ties with 0
  return maximum(bits >> 31 ? ~bits : bits | 0x80000000u, 1u);
}

VARVE_DEVICE float score_of(uint32_t key) { return bits_to_float(key >> 31 ? key ^ 0x80000000u : ~key); }

/// A lane's scores, which are every 32nd of a row, best first. Few lanes win thrice, so it looks only two ahead.
template <int kCount>
class LaneScores {
 public:
  struct Entry {
    uint32_t key;
    int index;
  };

  VARVE_DEVICE LaneScores(const RouteRows& op, int row) {
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int expert = i * kWarpLanes + lane_index();
      const uint32_t key = key_of(op.scores[static_cast<size_t>(row) * op.experts + minimum(expert, op.experts - 1)]);
      keys_[i] = expert < op.experts ? key : 0;
    }
  }

  /// The whole warp calls it.
  VARVE_DEVICE Entry best() {
    if (ballot(known_ == 0) != 0) look_ahead();
    return first_;
  }

  VARVE_DEVICE void take_best() {
    taken_ |= 1u << first_.index;
    first_ = second_;
    --known_;
  }

 private:
  VARVE_DEVICE void look_ahead() {
    first_ = second_ = {};
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Entry entry{taken_ >> i & 1 ? 0 : keys_[i], i};
      if (entry.key > second_.key) second_ = entry.key > first_.key ? first_ : entry;
      if (entry.key > first_.key) first_ = entry;
    }
    known_ = 2;
  }

  uint32_t keys_[kCount];
  uint32_t taken_ = 0;
  Entry first_ = {};
  Entry second_ = {};
  int known_ = 0;
};

/// Even NaN scores give distinct, valid experts, so later kernels can trust them.
template <int kPerLane>
VARVE_DEVICE Route route_among(const RouteRows& op, int row) {
  LaneScores<kPerLane> scores(op, row);
  int own_expert = 0;
  uint32_t own_key = 0;
  VARVE_NO_UNROLL
  for (int rank = 0; rank < op.used; ++rank) {
    const auto [key, index] = scores.best();
    const uint32_t best = warp_max(key);
    const int offered = index * kWarpLanes + lane_index();
    const int expert = -warp_max(key == best ? -offered : -kMaxExperts);
    if (offered == expert) scores.take_best();
    if (lane_index() == rank) {
      own_expert = expert;
      own_key = best;
    }
  }

  const float top = score_of(shuffle(own_key, 0));
  const float weight = lane_index() < op.used ? exponential(score_of(own_key) - top) : 0;
  const float total = warp_sum(weight);
  return {own_expert, weight / total};
}

/// By a whole warp. Each lane below `used` stores and returns the route of its rank.
VARVE_DEVICE Route route_row(const RouteRows& op, int row) {
  const Route route = op.experts <= kMaxExperts / 2 ? route_among<kMaxExperts / 2 / kWarpLanes>(op, row)
                                                    : route_among<kMaxExperts / kWarpLanes>(op, row);
  if (lane_index() < op.used) op.routes[row * op.used + lane_index()] = route;
  return route;
}

}  // namespace varve::gpu
