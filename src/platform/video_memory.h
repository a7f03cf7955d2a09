#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace varve {

/// How much more of a card's memory the system grants this process, by the card's address, such as "0000:03:00.0".
/// Windows lets an allocation past that succeed, and then moves memory to RAM, which is many times slower. Nothing if
/// the system sets no budget, as Linux does not, or does not know the card.
std::optional<std::uint64_t> video_budget_left(const std::string& pci_address);

}  // namespace varve
