#include "app/shutdown.h"

#include <cstdlib>

#include "base/log.h"

namespace varve {

Shutdown::Shutdown(std::chrono::milliseconds time_to_stop)
    : signals_([this, time_to_stop] {
        ask_.set_value();
        if (finishing_.wait_for(time_to_stop) == std::future_status::ready) return;
        log_warning("still busy {:g} s after the signal; ending now",
                    std::chrono::duration<double>(time_to_stop).count());
        std::_Exit(1);
      }) {}

}  // namespace varve
