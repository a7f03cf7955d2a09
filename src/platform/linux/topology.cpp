#include "platform/topology.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <map>
#include <sstream>

#include "platform/linux/system_files.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

/// As they were before any thread's mask was narrowed.
const std::vector<int>& cpus_at_start() {
  static const std::vector<int> cpus = allowed_cpus();
  return cpus;
}

/// Whether a list such as "0-3,8" includes `cpu`.
bool lists(const std::string& list, int cpu) {
  std::istringstream text(list);
  for (int first = 0; text >> first; text.ignore()) {
    int last = first;
    if (text.peek() == '-') text.ignore() >> last;
    if (first <= cpu && cpu <= last) return true;
  }
  return false;
}

int node_of(int cpu, const fs::path& root) {
  constexpr int kMostNodes = 64;
  const fs::path nodes = root / "sys/devices/system/node";
  const std::string online = system_text(nodes / "online").value_or("");
  for (int node = 0; node < kMostNodes; ++node) {
    const fs::path cpus = nodes / ("node" + std::to_string(node)) / "cpulist";
    if (lists(online, node) && lists(system_text(cpus).value_or(""), cpu)) return node;
  }
  return 0;
}

/// Rounded down, because spinning workers that overrun a quota are all stopped together.
std::size_t cpu_quota(const fs::path& root) {
  std::uint64_t cpus = INT_MAX;
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::uint64_t quota = system_number(group / "cpu.cfs_quota_us").value_or(0);
    std::uint64_t period = system_number(group / "cpu.cfs_period_us").value_or(0);
    if (const auto line = system_text(group / "cpu.max")) std::istringstream(*line) >> quota >> period;
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period);
  }
  return std::max<std::size_t>(cpus, 1);
}

}  // namespace

std::vector<Core> usable_cores() {
  static const std::vector<Core> cores = usable_cores(cpus_at_start(), "/");
  return cores;
}

std::vector<Core> usable_cores(std::span<const int> allowed, const fs::path& root) {
  const std::string efficiency_cpus = system_text(root / "sys/devices/cpu_atom/cpus").value_or("");
  std::vector<Core> cores;
  std::map<std::uint64_t, std::size_t> core_of_first_sibling;
  for (const int cpu : allowed) {
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    const std::uint64_t first_sibling = system_number(folder / "topology/thread_siblings_list").value_or(cpu);
    const auto [known, is_new] = core_of_first_sibling.emplace(first_sibling, cores.size());
    if (!is_new) {
      cores[known->second].sibling = cpu;
      continue;
    }
    const auto cache = static_cast<int>(system_number(folder / "cache/index3/shared_cpu_list").value_or(0));
    cores.push_back({cpu, !lists(efficiency_cpus, cpu), node_of(cpu, root), cache});
  }
  std::ranges::stable_partition(cores, &Core::performance);
  const std::size_t quota = cpu_quota(root);
  cores.resize(std::min(cores.size(), quota));
  if (quota < allowed.size()) {
    for (Core& core : cores) core.sibling = -1;
  }
  return cores;
}

bool pin_this_thread(int cpu) { return confine_this_thread({&cpu, 1}); }

bool confine_this_thread(std::span<const int> cpus) {
  const std::span<const int> all = cpus_at_start();
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus.empty() ? all : cpus) CPU_SET(cpu, &mask);
  return sched_setaffinity(0, sizeof mask, &mask) == 0;
}

std::string cpu_name() { return system_text("/proc/cpuinfo", "model name").value_or("unknown processor"); }

}  // namespace varve
