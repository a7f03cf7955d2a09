#pragma once

#include "base/portable.h"

namespace varve {

/// How the link and the host divide a layer's misses in a narrow pass.
struct PullShare {
  /// The link's rate over the sum of its own and the host's.
  float link_share = 0;
  /// What the link still has to bring of a background copy when the layer has routed, in experts.
  float backlog = 0;

  /// The most that the link delivers before the host would have got round to the last of them. Asking the host takes
  /// about half as long as an expert.
  VARVE_INLINE int pulls_among(int misses) const {
    const int in_time = static_cast<int>((static_cast<float>(misses) + 1.5f + backlog) * link_share - backlog);
    return in_time < 0 ? 0 : in_time < misses ? in_time : misses;
  }
};

}  // namespace varve
