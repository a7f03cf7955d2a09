#pragma once

#include <cstdint>
#include <string_view>

namespace varve {

/// Shows on standard error how far loading has come: a bar on a terminal, and a few lines in a log.
class LoadProgress {
 public:
  explicit LoadProgress(std::string_view label = "loading");
  ~LoadProgress();
  LoadProgress(const LoadProgress&) = delete;
  LoadProgress& operator=(const LoadProgress&) = delete;

  void show(std::uint64_t done_bytes, std::uint64_t total_bytes);

 private:
  std::string_view label_;
  bool terminal_;
  int steps_shown_ = 0;
  bool line_open_ = false;
};

}  // namespace varve
