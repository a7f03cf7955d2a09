#pragma once

#include <span>
#include <vector>

#include "platform/topology.h"
#include "platform/windows/system.h"

namespace varve {

/// Windows has logical CPUs in groups of at most this many. `Core::cpu` counts as if each group were full.
inline constexpr int kGroupCpus = 64;

/// The cores of these logical CPUs, performance cores first.
std::vector<Core> cores_of(std::span<const SYSTEM_CPU_SET_INFORMATION> cpus);

}  // namespace varve
