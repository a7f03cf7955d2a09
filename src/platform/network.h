#pragma once

#include <string>

namespace varve {

enum class AddressKind { kLoopback, kOther, kNone };

/// Of an IPv4 or IPv6 address in figures, without brackets. Any other text is kNone: nothing is looked up.
AddressKind address_kind(const std::string& text);

/// What this machine calls itself.
std::string machine_name();

}  // namespace varve
