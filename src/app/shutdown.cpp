#include "app/shutdown.h"

#include <cstdlib>

#include "base/log.h"

namespace varve {

Shutdown::Shutdown(std::chrono::milliseconds time_to_stop)
    : time_to_stop_(time_to_stop), signals_([this] { see_stop_through("signal"); }) {}

Shutdown::~Shutdown() {
  const std::scoped_lock lock(mutex_);
  done_ = true;
  changed_.notify_all();
}

void Shutdown::ask_because_of(const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  if (failed_.exchange(true)) return;
  failure_ = failure;
  after_failure_ = std::jthread([this] { see_stop_through("failure"); });
}

void Shutdown::wait_until_asked() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return asked(); });
  if (failed_) throw Error(failure_);
}

void Shutdown::see_stop_through(const char* cause) {
  std::unique_lock lock(mutex_);
  changed_.notify_all();
  if (changed_.wait_for(lock, time_to_stop_, [this] { return done_; })) return;
  log_warning("still busy {:g} s after the {}; ending now", std::chrono::duration<double>(time_to_stop_).count(),
              cause);
  std::_Exit(1);
}

}  // namespace varve
