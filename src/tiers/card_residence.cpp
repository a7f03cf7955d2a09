#include "tiers/card_residence.h"

#include <chrono>

#include "base/log.h"
#include "cpu/worker_pool.h"

namespace varve {

CardResidence::CardResidence(Accelerator& card, cpu::WorkerPool& pool, std::size_t bytes, std::size_t most_experts)
    : Residence(card, card.reserve(bytes), pool),
      card_(card),
      pool_(pool),
      kernels_(pool),
      most_experts_(most_experts) {}

CardResidence::~CardResidence() {
  try {
    finish_pinning();
    if (cache_) cache_->settle();
    for (const std::span<const std::uint8_t> memory : pinned_) card_.unpin(memory);
  } catch (const std::exception& error) {
    log_warning("{} did not shut down cleanly: {}", card_.name(), error.what());
  }
}

ExpertStatistics CardResidence::statistics() const {
  if (!cache_) return {};
  const ExpertCache::Counts& counts = cache_->counts();
  return {counts.lookups, counts.hits, counts.promotions, compute_seconds_, counts.held};
}

void CardResidence::on_loaded(const ExpertBank& bank) {
  finish_pinning();
  const std::span memory(bank.records, bank.record(bank.experts));
  pinning_ = std::async(std::launch::async, [this, memory] {
    if (card_.pin(memory)) {
      pinned_.push_back(memory);
    } else {
      unpinned_bytes_ += memory.size();
    }
  });
}

void CardResidence::finish_pinning() {
  if (pinning_.valid()) pinning_.get();
}

void CardResidence::on_open(std::span<const ExpertBank> banks, std::span<std::uint8_t> spare) {
  finish_pinning();
  if (unpinned_bytes_ > 0) {
    log_warning(
        "the system refused to pin {} of experts, so prompts will be slower; a limit on locked memory "
        "(ulimit -l) is the usual cause",
        byte_count(unpinned_bytes_));
  }
  if (banks.empty()) return;
  card_.attach(banks, *this);
  cache_.emplace(card_, banks, spare, most_experts_);
}

void CardResidence::on_borrow(ByteRange range) {
  if (cache_) cache_->lend(range);
}

void CardResidence::on_return(ByteRange range) {
  if (cache_) cache_->take_back(range);
}

void CardResidence::on_begin(int rows) {
  if (!cache_) return;
  cache_->begin_pass(rows);
  if (rows <= kNarrowRows && !cache_->holds_all()) pool_.stay_awake();
}

void CardResidence::on_end() {
  if (cache_) cache_->end_pass();
}

void CardResidence::compute(const ExpertBank& bank, std::span<const Miss> misses) {
  const auto began = std::chrono::steady_clock::now();
  kernels_.compute(bank, misses);
  compute_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

void CardResidence::observe(int bank, std::span<const Route> routes, int used) { cache_->observe(bank, routes, used); }

}  // namespace varve
