#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/device.h"
#include "tiers/machine.h"
#include "tiers/plan_options.h"

namespace varve {

/// A machine, and the cards that had to be opened to learn their free memory.
struct Survey {
  Machine machine = measure_host();
  std::vector<std::unique_ptr<Device>> cards;  // null where one has a fault
};

/// Opens and times the cards that `options` allow.
Survey survey(const PlanOptions& options);

/// Devices that the caller made are planned for as the only ones, in their order. Sets `choice` to name them.
Machine machine_of(std::span<const std::unique_ptr<Device>> devices, DeviceChoice& choice);

}  // namespace varve
