#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace varve {

/// A physical core, by one of its logical CPUs.
struct Core {
  int cpu;
  bool performance;  // false for the efficiency cores of a hybrid processor
  int node = 0;      // see numa.h
  int cache = 0;     // equal for cores that share their last cache
  int sibling = -1;  // another logical CPU of this core that the process may use, if there is one

  bool operator==(const Core&) const = default;
};

/// The physical cores that this process may run on, performance cores first; no more than its CPU quota pays for.
/// Never empty.
std::vector<Core> usable_cores();

/// The same for the logical CPUs `allowed`, as the system files under `root` describe them.
std::vector<Core> usable_cores(std::span<const int> allowed, const std::filesystem::path& root);

/// Keeps the calling thread on one logical CPU. False if the system refuses. Threads that it starts afterwards inherit
/// that, but `usable_cores` is not affected.
bool pin_this_thread(int cpu);
/// Lets the calling thread move among these logical CPUs only, or with none, among all of the process's again. Not for
/// a thread that has been pinned.
bool confine_this_thread(std::span<const int> cpus);

/// "AMD Ryzen 7 9800X3D 8-Core Processor".
std::string cpu_name();

/// What both the processor and the system support.
struct InstructionSets {
  bool avx2 = false;  // with FMA and F16C
  bool avx_vnni = false;
  bool avx512 = false;  // F, BW, DQ and VL
  bool avx512_vnni = false;
  bool avx512_vbmi = false;
  bool avx512_bf16 = false;
};

InstructionSets instruction_sets();

}  // namespace varve
