#pragma once

#include <cstddef>
#include <utility>

#include "platform/pages.h"
#include "tiers/residence.h"

namespace varve {

/// For a device that works in the host's memory, and so reads experts where they were loaded.
class HostResidence final : public Residence {
 public:
  /// `budget_bytes` is for everything but experts. Only what is used is touched.
  HostResidence(Device& device, cpu::WorkerPool& pool, std::size_t budget_bytes)
      : HostResidence(device, pool, Pages(budget_bytes)) {}

 private:
  HostResidence(Device& device, cpu::WorkerPool& pool, Pages memory)
      : Residence(device, memory.bytes(), pool), memory_(std::move(memory)) {}

  Pages memory_;
};

}  // namespace varve
