#pragma once

#include <cmath>
#include <cstddef>
#include <span>

namespace varve {

/// ‖got − expected‖ / ‖expected‖. Infinite if a value is NaN, or if their sizes differ.
inline double relative_error(std::span<const float> got, std::span<const float> expected) {
  if (got.size() != expected.size()) return INFINITY;
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    difference += std::pow(double{got[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::isnan(difference) ? INFINITY : std::sqrt(difference / size);
}

}  // namespace varve
