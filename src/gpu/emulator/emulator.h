#pragma once

#include <cstddef>
#include <memory>

#include "gpu/driver.h"

namespace varve::gpu {

/// Whose layout of matrix fragments to take on.
enum class EmulatedFamily { kNvidia, kRdna3, kRdna4 };

struct EmulatedCard {
  EmulatedFamily family = EmulatedFamily::kNvidia;
  /// Runs blocks, warps and lanes from last to first. Some missing barriers show in only one order.
  bool reverse_order = false;
  std::size_t memory_bytes = std::size_t{256} << 20;
  int compute_units = 4;
};

/// A card made of host threads, for tests: one for each stream, with a fiber for each GPU thread. It proves logic, not
/// memory ordering or speed. Fresh memory, global and shared, is 0xff. A kernel that breaks a rule of gpu/primitives.h
/// fails its stream, whose later waits and queries throw. Any number may be open at once.
std::unique_ptr<Driver> open_emulator(const EmulatedCard& card = {});

}  // namespace varve::gpu
