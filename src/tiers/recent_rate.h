#pragma once

#include <cstddef>

namespace varve {

/// The speed of the last few hundred jobs.
class RecentRate {
 public:
  void add(std::size_t bytes, double seconds) {
    constexpr double kKept = 1 - 1.0 / 256;
    bytes_ = bytes_ * kKept + static_cast<double>(bytes);
    seconds_ = seconds_ * kKept + seconds;
  }

  bool known() const { return seconds_ > 0; }
  double bytes_per_second() const { return bytes_ / seconds_; }

 private:
  double bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace varve
