#include "platform/memory.h"

#include <algorithm>

#include "base/error.h"
#include "platform/linux/system_files.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

struct GroupFiles {
  const char* limit;
  const char* limit_key;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};

// Version 1 also states the least limit of the ancestors, which a container cannot see. Past version 2's "high", the
// system stalls the process.
constexpr GroupFiles kGroupLimits[] = {
    {"memory.limit_in_bytes", "", "memory.usage_in_bytes", "total_active_file ", "total_inactive_file "},
    {"memory.stat", "hierarchical_memory_limit ", "memory.usage_in_bytes", "total_active_file ",
     "total_inactive_file "},
    {"memory.max", "", "memory.current", "active_file ", "inactive_file "},
    {"memory.high", "", "memory.current", "active_file ", "inactive_file "},
};

}  // namespace

HostMemory host_memory(const fs::path& root) {
  const fs::path summary = root / "proc/meminfo";
  const auto total_kib = system_number(summary, "MemTotal");
  const auto available_kib = system_number(summary, "MemAvailable");
  if (!total_kib || !available_kib) fail("cannot learn from {} how much memory there is", summary.string());
  HostMemory memory{*total_kib << 10, *available_kib << 10};

  for (const fs::path& group : control_groups(root, "memory")) {
    for (const GroupFiles& files : kGroupLimits) {
      const auto limit = system_number(group / files.limit, files.limit_key);
      if (!limit) continue;
      const std::uint64_t usage = system_number(group / files.usage).value_or(0);
      const std::uint64_t cached = system_number(group / "memory.stat", files.active_cache).value_or(0) +
                                   system_number(group / "memory.stat", files.inactive_cache).value_or(0);
      const std::uint64_t held = std::min(usage - std::min(usage, cached), *limit);
      memory.total_bytes = std::min(memory.total_bytes, *limit);
      memory.available_bytes = std::min(memory.available_bytes, *limit - held);
    }
  }
  return memory;
}

std::optional<std::uint64_t> bytes_in_huge_pages(const fs::path& root) {
  const auto kib = system_number(root / "proc/self/smaps_rollup", "AnonHugePages");
  if (!kib) return std::nullopt;
  return *kib << 10;
}

}  // namespace varve
