#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cpu/expert_kernels.h"
#include "ops/accelerator.h"
#include "tiers/expert_cache.h"
#include "tiers/layer_gap.h"
#include "tiers/recent_rate.h"
#include "tiers/residence.h"
#include "tiers/staged_experts.h"

namespace varve {

/// For a card. Whatever the model is not using of its memory caches experts, and the host's workers compute the others.
class CardResidence final : public Residence, private ExpertHost {
 public:
  /// Reserves `bytes` of the card in one piece. It never caches more than `most_experts`.
  CardResidence(Accelerator& card, cpu::WorkerPool& pool, std::size_t bytes, std::size_t most_experts = SIZE_MAX,
                cpu::InstructionSet instructions = cpu::best_instruction_set());
  ~CardResidence() override;

  ExpertStatistics statistics() const override;
  ExpertMap expert_map() const override;
  /// Before it opens: the experts to fill the cache with.
  void seed(ExpertOrder order) { seed_ = std::move(order); }
  ExpertOrder expert_order() { return cache_ ? cache_->order() : ExpertOrder(); }

 private:
  void on_experts_memory(std::span<const std::uint8_t> memory) override;
  void on_open(std::span<const ExpertBank> banks, std::span<std::uint8_t> spare) override;
  ExpertOrder known_order() override { return expert_order(); }
  void on_borrow(ByteRange range) override;
  void on_return(ByteRange range) override;
  void on_begin(int rows) override;
  void on_end() override;
  void on_new_box(std::span<const std::uint8_t> before, std::span<std::uint8_t> box) override;

  void compute(const ExpertBank& bank, std::span<const Miss> misses) override;
  void compute_beside(const ExpertBank& bank, std::span<const Miss> misses,
                      const std::function<void()>& chore) override;
  void observe(int bank, std::span<const Route> routes, int used) override;
  void pulled(int bank, int expert, const std::uint8_t* landing) override;
  std::vector<int> likeliest(int bank) override;
  float link_share() override;
  std::vector<Placement> keep_streamed(int bank, std::span<const int> experts) override;
  void use_lull() override;

  void finish_pinning();
  void stage_unpinned();

  Accelerator& card_;
  cpu::WorkerPool& pool_;
  cpu::ExpertKernels kernels_;
  std::size_t most_experts_;
  ExpertOrder seed_;
  std::future<void> pinning_;  // of one bank, while the next is read
  std::vector<std::span<const std::uint8_t>> pinned_;
  StagedExperts::Ranges unpinned_;
  std::span<const ExpertBank> banks_;    // as the host reads them
  std::optional<StagedExperts> staged_;  // if some are unpinned
  std::vector<ExpertBank> banks_for_card_;
  std::optional<ExpertCache> cache_;  // once open, if the model has experts
  double compute_seconds_ = 0;
  double upkeep_seconds_ = 0;
  double link_rate_ = 0;  // bytes a second, while the cache was first filled
  RecentRate host_rate_;
  LayerGap gap_;
};

}  // namespace varve
