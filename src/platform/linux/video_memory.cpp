#include "platform/video_memory.h"

namespace varve {

std::optional<std::uint64_t> video_budget_left(const std::string& /*pci_address*/) { return std::nullopt; }

}  // namespace varve
