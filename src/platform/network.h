#pragma once

#include <cstdint>
#include <string>

namespace varve {

enum class AddressKind { kLoopback, kOther, kNone };

/// Of an IPv4 or IPv6 address in figures, without brackets. Any other text is kNone: nothing is looked up.
AddressKind address_kind(const std::string& text);

/// What this machine calls itself.
std::string machine_name();

/// Lets a socket take a port that a server has just left, but never one that a server is listening on.
void prepare_listener(std::uintptr_t socket);

/// As a value of errno. Call it straight after the failure.
int cause_of_failed_bind(const std::string& host, int port);

}  // namespace varve
