#include "app/shutdown.h"

#include <cstdlib>

#include "base/log.h"

namespace varve {

Shutdown::Shutdown(std::chrono::milliseconds time_to_stop)
    : signals_([this, time_to_stop] {
        std::unique_lock lock(mutex_);
        changed_.notify_all();
        if (changed_.wait_for(lock, time_to_stop, [this] { return done_; })) return;
        log_warning("still busy {:g} s after the signal; ending now",
                    std::chrono::duration<double>(time_to_stop).count());
        std::_Exit(1);
      }) {}

Shutdown::~Shutdown() {
  const std::scoped_lock lock(mutex_);
  done_ = true;
  changed_.notify_all();
}

void Shutdown::wait_until_asked() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return asked(); });
}

}  // namespace varve
