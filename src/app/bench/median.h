#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace varve::bench {

/// 0 if there are none.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

}  // namespace varve::bench
