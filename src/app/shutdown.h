#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "platform/signals.h"

namespace varve {

/// Ctrl-C or SIGTERM asks for a stop. If this still exists `time_to_stop` later, the process ends as it is, with status
/// 1: a pass or a disk may be slow, and all that is saved is written so that it can be cut off.
class Shutdown {
 public:
  explicit Shutdown(std::chrono::milliseconds time_to_stop);
  ~Shutdown();

  bool asked() const { return signals_.received(); }
  void wait_until_asked() const;

 private:
  // Not futures: ThreadSanitizer never runs a signal's handler on a thread that waits for one.
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool done_ = false;
  StopSignals signals_;
};

}  // namespace varve
