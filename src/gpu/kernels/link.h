#pragma once

// What simulates a slower link. Every transfer to the card takes its turns on one clock, so they share one rate.

#include "gpu/kernel.h"

namespace varve::gpu {

/// On the card.
struct LinkLimit {
  uint64_t free_at;  // by clock_ns()
  float ns_per_byte;
};

/// The first goes before a run of copies, and the second behind each.
struct TimedCopyArgs {
  LinkLimit* limit;
  uint64_t* began;
  size_t bytes;
};
inline constexpr Kernel<TimedCopyArgs> kBeginCopy{"begin_copy", kWarpLanes};
inline constexpr Kernel<TimedCopyArgs> kHoldCopy{"hold_copy", kWarpLanes};

}  // namespace varve::gpu
