#pragma once

#include <string_view>

#include "app/bench/peaks.h"
#include "ops/profile.h"

namespace varve::bench {

enum class TimeUnit { kMilliseconds, kMicroseconds };

/// Prints stages beside their work and their floors, each with its kernels below it.
class StageTable {
 public:
  /// Prints the heading.
  StageTable(std::string_view title, const Peaks& peaks, TimeUnit unit);

  /// Shows what one of `repeats` took.
  void add(const Profile::Stage& stage, int repeats) const;
  /// Every stage, and their sum.
  void add(const Profile& profile, int repeats, std::string_view total = "all stages") const;

 private:
  void print_row(std::string_view name, double seconds, const Work& work, double floor_seconds, int repeats) const;

  Peaks peaks_;
  double units_per_second_;
};

}  // namespace varve::bench
