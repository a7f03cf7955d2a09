#include "platform/numa.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cctype>
#include <limits>

#include "platform/linux/system_files.h"

namespace varve {

std::optional<int> node_of_pci_device(std::string address, const std::filesystem::path& root) {
  if (system_text(root / "sys/devices/system/node/online").value_or("0") == "0") return std::nullopt;
  for (char& letter : address) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto node = system_number(root / "sys/bus/pci/devices" / address / "numa_node");  // "-1" is not a number here
  if (!node) return std::nullopt;
  return static_cast<int>(*node);
}

void prefer_node(std::span<std::uint8_t> pages, int node) {
  constexpr int kNodes = std::numeric_limits<std::uint64_t>::digits;
  if (node < 0 || node >= kNodes) return;
  const std::uint64_t mask = std::uint64_t{1} << node;
  syscall(SYS_mbind, pages.data(), pages.size(), MPOL_PREFERRED, &mask, kNodes + 1, 0);
}

}  // namespace varve
