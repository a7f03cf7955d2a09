#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/device.h"
#include "ops/expert_store.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

/// Stands between a card and experts in memory that the system has refused to pin. A driver would copy from there at
/// a fraction of the link's speed, and hold up the host meanwhile. So the workers copy each to a ring of pinned memory.
class StagedExperts final : public ExpertStore {
 public:
  using Ranges = std::vector<std::span<const std::uint8_t>>;

  /// The banks outlive it, and may have a store of their own.
  StagedExperts(Device& card, cpu::WorkerPool& pool, std::span<const ExpertBank> banks, Ranges unpinned);

  /// Whether some of its records may need this.
  bool serves(const ExpertBank& bank) const { return bank.store != nullptr || is_unpinned(bank.records); }

  Place place(int bank, int expert) override;
  void expect(int bank, std::span<const int> experts) override;
  const std::uint8_t* hold(int bank, int expert) override;
  bool reserve(int bank, int expert) override;
  void let_go(int bank, int expert) override;
  void note_cached(int bank, int expert) override;
  std::uint8_t* note_dropped(int bank, int expert, bool ever_used) override;
  void note_returned(int bank, int expert, const std::uint8_t* room, bool landed) override;

 private:
  struct Stage {
    std::uint8_t* memory;
    int bank = 0;
    int expert = 0;
    int holds = 0;                         // none if it is free
    const std::uint8_t* source = nullptr;  // held, until it has been copied
  };

  bool is_unpinned(const std::uint8_t* record) const;
  Stage* stage_of(int bank, int expert);
  /// For a record that is held at its source. If no more than `spared` stages are free it lets go, and returns null.
  Stage* take_stage(int bank, int expert, const std::uint8_t* source, std::size_t spared);
  const std::uint8_t* hold_source(int bank, int expert);
  void let_go_of_source(int bank, int expert);

  cpu::WorkerPool& pool_;
  std::span<const ExpertBank> banks_;
  Ranges unpinned_;
  std::vector<Stage> stages_;
};

}  // namespace varve
