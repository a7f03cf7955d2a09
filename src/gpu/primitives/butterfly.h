#pragma once

// Reductions across lanes on real cards. Only the backends of gpu/primitives.h include this.

namespace varve::gpu {

template <int kLanes, class T>
VARVE_DEVICE T lanes_sum(T value) {
  VARVE_UNROLL
  for (int step = kLanes / 2; step > 0; step /= 2) value += shuffle_xor(value, step);
  return value;
}

template <int kLanes, class T>
VARVE_DEVICE T lanes_max(T value) {
  VARVE_UNROLL
  for (int step = kLanes / 2; step > 0; step /= 2) value = maximum(value, shuffle_xor(value, step));
  return value;
}

}  // namespace varve::gpu
