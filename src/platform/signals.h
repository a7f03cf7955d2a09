#pragma once

#include <functional>
#include <thread>

namespace varve {

/// While it lives, Ctrl-C (SIGINT) or SIGTERM calls `on_stop`, on a thread of its own, so `on_stop` may do anything.
/// Only the first such signal is caught: the same one again ends the process at once. One may exist at a time.
class StopSignals {
 public:
  enum class Catch { kBoth, kCtrlCOnly };

  explicit StopSignals(std::function<void()> on_stop = {}, Catch which = Catch::kBoth);
  /// Waits for `on_stop` if it is running.
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool received() const;

 private:
  Catch which_;
  std::thread listener_;
};

}  // namespace varve
