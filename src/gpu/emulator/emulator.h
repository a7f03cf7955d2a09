#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gpu/driver.h"

namespace varve::gpu {

/// Whose layout of matrix fragments to take on.
enum class EmulatedFamily { kNvidia, kRdna3, kRdna4 };

struct EmulatedLaunch {
  std::string_view kernel;
  LaunchShape shape;
  std::vector<std::byte> parameter;
  bool recorded;
  bool lost = false;
};

struct EmulatedCard {
  EmulatedFamily family = EmulatedFamily::kNvidia;
  /// Runs blocks, warps and lanes from last to first. Some missing barriers show in only one order.
  bool reverse_order = false;
  std::size_t memory_bytes = std::size_t{256} << 20;
  int compute_units = 4;
  std::size_t shared_bytes = 0;  // of a multiprocessor, in place of the most that the family has

  // Faults of a card or its driver.
  std::function<void(EmulatedLaunch&)> tamper = {};  // may change any launch as it is made
  bool waits_for_graphs = false;                     // launching a graph returns only when that has ended
  std::size_t pinnable_bytes = SIZE_MAX;             // it refuses to pin more in its life
};

/// A card made of host threads, for tests: one for each stream, with a fiber for each GPU thread. It proves logic, not
/// memory ordering or speed. Fresh memory, global and shared, is 0xff. A kernel that breaks a rule of gpu/primitives.h
/// fails its stream, whose later waits and queries throw. Any number may be open at once.
std::unique_ptr<Driver> open_emulator(const EmulatedCard& card = {});

/// The names of all the kernels in this program.
std::vector<std::string_view> emulated_kernels();

}  // namespace varve::gpu
