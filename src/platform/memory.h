#pragma once

#include <cstdint>
#include <filesystem>

namespace varve {

/// RAM, within this process's container if it has one.
struct HostMemory {
  std::uint64_t total_bytes;
  /// What can be had without swapping. Cached files count as available.
  std::uint64_t available_bytes;
};

/// Reads the system files under `root`.
HostMemory host_memory(const std::filesystem::path& root = "/");

}  // namespace varve
