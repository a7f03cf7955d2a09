#pragma once

#include <cstdint>

namespace varve {

/// Shows on standard error how far loading has come: a bar on a terminal, and a few lines in a log.
class LoadProgress {
 public:
  LoadProgress();
  ~LoadProgress();
  LoadProgress(const LoadProgress&) = delete;
  LoadProgress& operator=(const LoadProgress&) = delete;

  void show(std::uint64_t done_bytes, std::uint64_t total_bytes);

 private:
  bool terminal_;
  int steps_shown_ = 0;
  bool line_open_ = false;
};

}  // namespace varve
