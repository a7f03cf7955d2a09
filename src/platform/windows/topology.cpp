#include "platform/topology.h"

#include <algorithm>
#include <array>
#include <map>

#include "platform/windows/cpu_sets.h"

namespace varve {
namespace {

/// An affinity mask confines a process to part of one group. Without one it may use every group.
std::vector<SYSTEM_CPU_SET_INFORMATION> allowed_cpus() {
  ULONG size = 0;
  GetSystemCpuSetInformation(nullptr, 0, &size, GetCurrentProcess(), 0);
  std::vector<std::byte> records(size);
  if (!GetSystemCpuSetInformation(reinterpret_cast<SYSTEM_CPU_SET_INFORMATION*>(records.data()), size, &size,
                                  GetCurrentProcess(), 0)) {
    return {};
  }
  DWORD_PTR mask = 0, whole_group = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &mask, &whole_group);
  GROUP_AFFINITY own{};
  GetThreadGroupAffinity(GetCurrentThread(), &own);

  std::vector<SYSTEM_CPU_SET_INFORMATION> cpus;
  for (std::size_t at = 0; at < size;) {
    const auto& record = *reinterpret_cast<const SYSTEM_CPU_SET_INFORMATION*>(&records[at]);
    const bool in_mask = record.CpuSet.Group == own.Group && (mask >> record.CpuSet.LogicalProcessorIndex & 1) != 0;
    if (record.Type == CpuSetInformation && (mask == whole_group || in_mask)) cpus.push_back(record);
    at += record.Size;
  }
  return cpus;
}

}  // namespace

std::vector<Core> cores_of(std::span<const SYSTEM_CPU_SET_INFORMATION> cpus) {
  BYTE fastest = 0;
  for (const auto& record : cpus) fastest = std::max(fastest, record.CpuSet.EfficiencyClass);

  std::vector<Core> cores;
  std::map<int, std::size_t> places;
  for (const auto& record : cpus) {
    const auto& set = record.CpuSet;
    const int first = set.Group * kGroupCpus;
    const auto [place, is_new] = places.emplace(first + set.CoreIndex, cores.size());
    if (is_new) {
      cores.push_back({first + set.LogicalProcessorIndex, set.EfficiencyClass == fastest, set.NumaNodeIndex,
                       first + set.LastLevelCacheIndex});
    } else {
      cores[place->second].sibling = first + set.LogicalProcessorIndex;
    }
  }
  std::ranges::stable_partition(cores, &Core::performance);
  if (cores.empty()) cores.push_back({0, true});
  return cores;
}

std::vector<Core> usable_cores() {
  static const std::vector<Core> cores = cores_of(allowed_cpus());
  return cores;
}

bool pin_this_thread(int cpu) {
  const GROUP_AFFINITY affinity{KAFFINITY{1} << cpu % kGroupCpus, static_cast<WORD>(cpu / kGroupCpus), {}};
  return SetThreadGroupAffinity(GetCurrentThread(), &affinity, nullptr);
}

// By CPU sets, which unlike a mask may span groups.
bool confine_this_thread(std::span<const int> cpus) {
  std::vector<ULONG> ids;
  for (const auto& record : allowed_cpus()) {
    const auto& set = record.CpuSet;
    if (std::ranges::count(cpus, set.Group * kGroupCpus + set.LogicalProcessorIndex) > 0) ids.push_back(set.Id);
  }
  return SetThreadSelectedCpuSets(GetCurrentThread(), ids.empty() ? nullptr : ids.data(),
                                  static_cast<ULONG>(ids.size()));
}

std::string cpu_name() {
  std::array<char, 256> text{};
  DWORD size = text.size();
  if (RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "ProcessorNameString",
                   RRF_RT_REG_SZ, nullptr, text.data(), &size) != ERROR_SUCCESS) {
    return "unknown processor";
  }
  std::string name = text.data();
  return name.erase(name.find_last_not_of(' ') + 1);
}

}  // namespace varve
