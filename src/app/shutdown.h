#pragma once

#include <chrono>
#include <future>

#include "platform/signals.h"

namespace varve {

/// Ctrl-C or SIGTERM asks for a stop. If this still exists `time_to_stop` later, the process ends as it is, with status
/// 1: a pass or a disk may be slow, and all that is saved is written so that it can be cut off.
class Shutdown {
 public:
  explicit Shutdown(std::chrono::milliseconds time_to_stop);
  ~Shutdown() { done_.set_value(); }

  bool asked() const { return signals_.received(); }
  void wait_until_asked() const { asking_.wait(); }

 private:
  std::promise<void> ask_, done_;
  std::future<void> asking_ = ask_.get_future(), finishing_ = done_.get_future();
  StopSignals signals_;
};

}  // namespace varve
