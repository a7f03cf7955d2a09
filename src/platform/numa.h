#pragma once

// On a machine with several sockets, each has its own RAM and its own slots for cards: a node.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace varve {

/// The node of the device at an address such as "0000:03:00.0", in either case. Nothing if the machine has only one,
/// or the system does not say.
std::optional<int> node_of_pci_device(std::string address, const std::filesystem::path& root = "/");

/// Asks that whole pages, not yet touched, come from a node while it has room. The system may ignore that.
void prefer_node(std::span<std::uint8_t> pages, int node);

}  // namespace varve
