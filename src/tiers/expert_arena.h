#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/log.h"
#include "ops/experts.h"
#include "platform/pages.h"
#include "tiers/expert_ram.h"
#include "tiers/expert_source.h"

namespace varve {

namespace cpu {
class WorkerPool;
}
class RamTier;

/// Routed experts in host memory, packed, each bank in huge pages of its own. If their RAM is limited, a tier has them.
class ExpertArena {
 public:
  explicit ExpertArena(cpu::WorkerPool& pool);
  ~ExpertArena();

  /// Before the first bank is loaded.
  void keep_in(const ExpertRam& ram) { ram_ = ram; }

  /// Reads and packs a bank on all the workers. The file is not mapped, so the bank is all the memory that it costs.
  /// A tier reads nothing yet.
  ExpertBank load(const ExpertSource& source, const Progress& progress);

  /// Warns if much of the banks' memory is in small pages, which are slower to read.
  void check_pages() const;

  std::span<const ExpertBank> banks() const { return banks_; }
  /// Null unless RAM is limited and there is a bank.
  RamTier* tier() const { return tier_.get(); }

 private:
  cpu::WorkerPool& pool_;
  ExpertRam ram_;
  std::vector<Pages> memory_;
  std::unique_ptr<RamTier> tier_;
  std::vector<ExpertBank> banks_;
};

}  // namespace varve
