#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "platform/pages.h"
#include "tiers/residence.h"

namespace varve {

/// For a device that works in the host's memory, and so reads experts where they were loaded.
class HostResidence final : public Residence {
 public:
  /// `budget_bytes` is for everything but experts. Only what is used is touched, and a huge page goes back to the
  /// system with the last KV page or state in it.
  HostResidence(Device& device, cpu::WorkerPool& pool, std::size_t budget_bytes)
      : HostResidence(device, pool, Pages(budget_bytes)) {}
  ~HostResidence() override;

  ExpertMap expert_map() const override;

 private:
  HostResidence(Device& device, cpu::WorkerPool& pool, Pages memory)
      : Residence(device, memory.bytes(), pool), memory_(std::move(memory)) {}

  void on_open(std::span<const ExpertBank> banks, std::span<std::uint8_t> spare) override;
  void on_borrow(ByteRange range) override;
  void on_return(ByteRange range) override;
  void count_routes(const Experts& op);

  Pages memory_;
  std::size_t spare_start_ = 0;
  std::size_t kept_bytes_ = 0;  // the weights, and the most that the workspace has had
  std::vector<int> blocks_in_;  // each huge page
  ExpertRanking ranking_{0};    // only for the map
  std::vector<ExpertId> first_of_bank_{0};
};

}  // namespace varve
