#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace varve::hub {

/// "downloading  12% of 77.9 GiB, 45.0 MiB/s, 26 min left". It leaves out a rate of 0.
std::string progress_line(std::string_view label, std::uint64_t done_bytes, std::uint64_t total_bytes,
                          double bytes_per_second);

/// Shows that line on standard error, for a job that may take hours: redrawn on a terminal, and up to ten times in a
/// log.
class TransferProgress {
 public:
  TransferProgress(std::string_view label, std::uint64_t total_bytes);
  ~TransferProgress();
  TransferProgress(const TransferProgress&) = delete;
  TransferProgress& operator=(const TransferProgress&) = delete;

  void show(std::uint64_t done_bytes);

 private:
  struct Moment {
    std::chrono::steady_clock::time_point time;
    std::uint64_t bytes = 0;
  };

  std::string_view label_;
  std::uint64_t total_bytes_;
  bool terminal_;
  bool begun_ = false;
  bool line_open_ = false;
  Moment shown_;
  double bytes_per_second_ = 0;
};

}  // namespace varve::hub
