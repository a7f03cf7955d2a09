#pragma once

#include <cstdio>
#include <optional>
#include <string>

namespace varve {

/// Laid out as the graphics kernel's D3DKMT_ADAPTERADDRESS. Windows gives no domain.
struct PciPlace {
  unsigned bus, device, function;

  /// From an address such as "0000:03:00.0".
  static std::optional<PciPlace> of(const std::string& address) {
    PciPlace place{};
    if (std::sscanf(address.c_str(), "%*x:%x:%x.%x", &place.bus, &place.device, &place.function) != 3) return {};
    return place;
  }

  bool operator==(const PciPlace&) const = default;
};

}  // namespace varve
