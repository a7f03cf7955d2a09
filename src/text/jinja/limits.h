#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

// A template comes with a downloaded model, so it must not be able to take the stack, the memory or the day.

namespace varve::jinja {

/// Of syntax, and of lists and mappings.
inline constexpr int kMaxNesting = 128;
/// Of statements, expressions and macro calls under way.
inline constexpr int kMaxRecursion = 400;
/// Of the output and of any value. A million tokens are about 4 MiB.
inline constexpr std::size_t kMaxBytes = std::size_t{128} << 20;
/// A message takes a few hundred.
inline constexpr std::int64_t kMaxSteps = 30'000'000;

inline void check_size(std::size_t bytes) {
  if (bytes > kMaxBytes) fail("a value or the output is larger than {} MiB", kMaxBytes >> 20);
}

/// Counts one level of recursion while it lives.
class Level {
 public:
  Level(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) fail("nested more than {} deep", limit);
    ++depth_;
  }
  ~Level() { --depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

 private:
  int& depth_;
};

}  // namespace varve::jinja
