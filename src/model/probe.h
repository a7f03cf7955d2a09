#pragma once

#include <cstdint>
#include <span>

#include "ops/attention.h"
#include "ops/experts.h"

namespace varve {

/// Which output of which op. The texts are literals.
struct OpSite {
  const char* stage;   // as given to Device::begin_stage
  const char* output;  // tells it from the stage's other outputs
  int layer;           // the head counts as the layer after the last
  int rows;
};

/// Is shown each output of each op, right after the op, as a copy in host memory. What it leaves there replaces the
/// output. The addresses inside an `op` are those of its device.
class Probe {
 public:
  virtual ~Probe() = default;

  /// If the op adds to `values`, `before` is what they were; otherwise it is empty.
  virtual void on_values(const OpSite& site, std::span<float> values, std::span<const float> before) = 0;
  virtual void on_routes(const OpSite& site, const RouteRows& op, std::span<Route> routes) = 0;
  virtual void on_blocks(const OpSite& site, const SelectBlocks& op, std::span<std::int32_t> blocks) = 0;
};

}  // namespace varve
