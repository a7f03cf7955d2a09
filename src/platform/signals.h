#pragma once

#include <functional>
#include <thread>

namespace varve {

/// Makes writing to a closed pipe or socket an error of that write, not the end of the process.
void ignore_broken_pipes();

/// While it lives, Ctrl-C (SIGINT) or SIGTERM calls `on_stop`, on a thread of its own, so `on_stop` may do anything.
/// Only the first such signal is caught: the same one again ends the process at once. One may exist at a time.
class StopSignals {
 public:
  explicit StopSignals(std::function<void()> on_stop = {});
  /// Waits for `on_stop` if it is running.
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool received() const;

 private:
  std::thread listener_;
};

}  // namespace varve
