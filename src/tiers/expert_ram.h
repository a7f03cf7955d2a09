#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace varve {

/// The RAM that a stage's experts may have.
struct ExpertRam {
  std::optional<int> node;  // see platform/numa.h
  /// If it is limited, RAM holds only some of them, and the others are read from their files as they are needed.
  std::optional<std::uint64_t> bytes;
  /// A pass fails if one such read takes longer.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
  std::optional<double> disk_gb_per_s;  // holds those reads to a rate, for benchmarks
};

}  // namespace varve
