#pragma once

#include "cpu/simd/kernels.h"

namespace varve::cpu {

/// L::largest_magnitude(x) looks at 32 values. L::round16(x, factor, q) stores 16 products, rounded to nearest even,
/// and returns their sum.
template <class L>
[[gnu::flatten]] void quantise(const float* values, int groups, QuantisedGroup* out) {
  for (int g = 0; g < groups; ++g) {
    const float* x = values + g * kGroupWeights;
    QuantisedGroup& group = out[g];
    const float largest = L::largest_magnitude(x);
    const float factor = largest > 0 ? 127 / largest : 0;
    const int first = L::round16(x, factor, group.q);
    const int second = L::round16(x + 16, factor, group.q + 16);
    const int sums[] = {first, second, first + second};
    group.scale = largest / 127;
    for (int part = 0; part < 3; ++part) {
      group.corrections[part] = -128 * sums[part];
      group.sums[part] = group.scale * static_cast<float>(sums[part]);
    }
  }
}

}  // namespace varve::cpu
