#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

namespace varve {

inline double seconds_since(std::chrono::steady_clock::time_point began) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

template <class Job>
double seconds_of(const Job& job) {
  const auto began = std::chrono::steady_clock::now();
  job();
  return seconds_since(began);
}

template <class Job>
double least_seconds_of(int tries, const Job& job) {
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < tries; ++i) least = std::min(least, seconds_of(job));
  return least;
}

}  // namespace varve
