#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "platform/signals.h"

namespace varve {

/// Ctrl-C or SIGTERM asks for a stop. If this still exists `time_to_stop` later, the process ends as it is, with status
/// 1: a pass or a disk may be slow, and all that is saved is written so that it can be cut off.
class Shutdown {
 public:
  explicit Shutdown(std::chrono::milliseconds time_to_stop);
  ~Shutdown();

  /// Asks for a stop as a signal does. Safe from any thread; only the first call counts.
  void ask_because_of(const std::string& failure);

  bool asked() const { return signals_.received() || failed_; }
  /// Throws Error with the failure, if one asked.
  void wait_until_asked() const;

 private:
  void see_stop_through(const char* cause);

  std::chrono::milliseconds time_to_stop_;
  // Not futures: ThreadSanitizer never runs a signal's handler on a thread that waits for one.
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool done_ = false;
  std::atomic<bool> failed_ = false;
  std::string failure_;
  std::jthread after_failure_;
  StopSignals signals_;
};

}  // namespace varve
