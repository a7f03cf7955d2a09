#include "platform/network.h"

#include <sys/socket.h>

#include <cerrno>

namespace varve {

void prepare_listener(std::uintptr_t socket) {
  const int yes = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

int cause_of_failed_bind(const std::string& /*host*/, int /*port*/) { return errno; }

}  // namespace varve
