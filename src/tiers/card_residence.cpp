#include "tiers/card_residence.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/stopwatch.h"
#include "cpu/worker_pool.h"

namespace varve {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

CardResidence::CardResidence(Accelerator& card, cpu::WorkerPool& pool, std::size_t bytes, std::size_t most_experts,
                             cpu::InstructionSet instructions)
    : Residence(card, card.reserve(bytes), pool),
      card_(card),
      pool_(pool),
      kernels_(pool, instructions),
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
  ExpertStatistics statistics = cache_->counts();
  statistics.compute_seconds = compute_seconds_;
  statistics.upkeep_seconds = upkeep_seconds_;
  return statistics;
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
  const auto began = Clock::now();
  cache_.emplace(card_, banks, spare, most_experts_, std::exchange(seed_, {}));
  link_rate_ = static_cast<double>(cache_->copied_bytes()) / seconds_since(began);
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
  narrow_ = rows <= kNarrowRows;
  if (narrow_ && !cache_->holds_all()) pool_.stay_awake();
}

void CardResidence::on_end() {
  if (!cache_) return;
  const auto began = Clock::now();
  // A kernel can read only pinned memory.
  if (unpinned_bytes_ == 0 && host_rate_.known()) cache_->share_misses(link_share());
  cache_->end_pass();
  upkeep_seconds_ += seconds_since(began);
}

// Pinned memory is sent or filled in a fifth of the time.
void CardResidence::on_new_box(std::span<const std::uint8_t> before, std::span<const std::uint8_t> box) {
  if (std::erase_if(pinned_, [&](auto memory) { return memory.data() == before.data(); }) > 0) card_.unpin(before);
  if (card_.pin(box)) pinned_.push_back(box);
}

void CardResidence::compute(const ExpertBank& bank, std::span<const Miss> misses) {
  const auto began = Clock::now();
  kernels_.compute(bank, misses);
  const double seconds = seconds_since(began);
  compute_seconds_ += seconds;
  if (!narrow_) return;  // the rate is for experts with a row or two
  std::size_t experts = 1;
  for (std::size_t i = 1; i < misses.size(); ++i) experts += misses[i].expert != misses[i - 1].expert ? 1 : 0;
  host_rate_.add(experts * bank.shape.record_bytes(), seconds);
}

void CardResidence::observe(int bank, std::span<const Route> routes, int used) { cache_->observe(bank, routes, used); }

void CardResidence::pulled(int bank, int expert, const std::uint8_t* landing) { cache_->pulled(bank, expert, landing); }

std::vector<int> CardResidence::likeliest(int bank) { return cache_->likeliest(bank); }

float CardResidence::link_share() {
  constexpr double kUsualCoreRate = 4e9;
  const double host_rate = host_rate_.known() ? host_rate_.bytes_per_second() : kUsualCoreRate * pool_.threads();
  return link_rate_ > 0 ? static_cast<float>(link_rate_ / (link_rate_ + host_rate)) : 1;
}

std::vector<Placement> CardResidence::keep_streamed(int bank, std::span<const int> experts) {
  return cache_->keep_streamed(bank, experts);
}

// A copy from memory that is not pinned would hold up the host, and so the card.
void CardResidence::use_lull() {
  if (unpinned_bytes_ == 0) cache_->use_lull();
}

}  // namespace varve
