#include "tiers/expert_arena.h"

#include <algorithm>
#include <utility>

#include "cpu/worker_pool.h"
#include "platform/memory.h"
#include "platform/numa.h"
#include "tiers/ram_tier.h"

namespace varve {

ExpertArena::ExpertArena(cpu::WorkerPool& pool) : pool_(pool) {}

ExpertArena::~ExpertArena() = default;

ExpertBank ExpertArena::load(const ExpertSource& source, const Progress& progress) {
  if (ram_.bytes) {
    if (!tier_) tier_ = std::make_unique<RamTier>(ram_);
    return banks_.emplace_back(tier_->add(source));
  }
  const FiledExperts file(source, FiledExperts::Access::kInOrder);
  const FeedForward& shape = file.shape();
  Pages memory(source.experts * shape.record_bytes());
  if (ram_.node) prefer_node(memory.bytes(), *ram_.node);

  std::vector<std::vector<std::uint8_t>> buffers(pool_.threads());
  pool_.for_each(source.experts, [&](int expert, int thread) {
    for (int piece = 0; piece < file.pieces(); ++piece) {
      file.read(expert, piece, memory.data() + expert * shape.record_bytes(), buffers[thread]);
    }
  });
  if (progress) progress(memory.size(), memory.size());

  banks_.push_back({static_cast<std::int32_t>(banks_.size()), source.experts, shape, memory.data()});
  memory_.push_back(std::move(memory));
  return banks_.back();
}

void ExpertArena::check_pages() const {
  constexpr std::uint64_t kWorthSaying = std::uint64_t{1} << 30;
  std::uint64_t bytes = 0;
  for (const Pages& memory : memory_) bytes += memory.size();
  const std::optional<std::uint64_t> huge = bytes_in_huge_pages();
  if (!huge || *huge + std::max(bytes / 10, kWorthSaying) > bytes) return;
  log_warning(
      "at most {} of the {} of experts is in huge pages, so the CPU will compute them more slowly; varve doctor says "
      "what may help",
      byte_count(*huge), byte_count(bytes));
}

}  // namespace varve
