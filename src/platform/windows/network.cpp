#include "platform/network.h"

#include <ws2tcpip.h>

#include <cerrno>

namespace varve {

// That is the default. Here SO_REUSEADDR would take a port from a server that is listening on it.
void prepare_listener(std::uintptr_t /*socket*/) {}

// Closing the socket may have wiped its error, so this tries again.
int cause_of_failed_bind(const std::string& host, int port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0) return 0;
  const SOCKET trial = socket(found->ai_family, found->ai_socktype, found->ai_protocol);
  const int error = bind(trial, found->ai_addr, static_cast<int>(found->ai_addrlen)) == 0 ? 0 : WSAGetLastError();
  closesocket(trial);
  freeaddrinfo(found);
  // Windows reserves no low ports. It denies access to one that a program or Hyper-V has taken for itself.
  return error == WSAEADDRINUSE || error == WSAEACCES ? EADDRINUSE : 0;
}

}  // namespace varve
