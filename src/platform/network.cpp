#include "platform/network.h"

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <unistd.h>
#endif

#include <array>
#include <cstdint>

namespace varve {

AddressKind address_kind(const std::string& text) {
  constexpr std::uint8_t kLoopbackNetwork = 127;
  const auto kind = [](bool loopback) { return loopback ? AddressKind::kLoopback : AddressKind::kOther; };
  if (std::array<std::uint8_t, 4> v4{}; inet_pton(AF_INET, text.c_str(), v4.data()) == 1) {
    return kind(v4[0] == kLoopbackNetwork);
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, text.c_str(), &v6) == 1) {
    return kind(IN6_IS_ADDR_LOOPBACK(&v6) || (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == kLoopbackNetwork));
  }
  return AddressKind::kNone;
}

std::string machine_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace varve
