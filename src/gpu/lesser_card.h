#pragma once

#include <memory>
#include <optional>

#include "gpu/driver.h"

namespace varve::gpu {

struct Handicap {
  std::optional<double> link_bytes_per_second;  // for all transfers to the card together
  bool no_overlap = false;                      // of launches
  bool no_graphs = false;
  bool no_pinned_reads = false;
  bool portable_products = false;

  bool operator==(const Handicap&) const = default;
};

/// `card`, acting as a lesser one would: for benchmarks, or because of what the self-check found.
std::unique_ptr<Driver> handicapped(std::unique_ptr<Driver> card, const Handicap& handicap);

}  // namespace varve::gpu
