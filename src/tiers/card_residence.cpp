#include "tiers/card_residence.h"

#include <chrono>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/stopwatch.h"
#include "cpu/worker_pool.h"
#include "tiers/clear_pages.h"
#include "tiers/ram_tier.h"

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
  statistics.disk = Residence::statistics().disk;
  return statistics;
}

ExpertMap CardResidence::expert_map() const {
  ExpertMap map = Residence::expert_map();
  ExpertId id = 0;
  for (std::vector<MappedExpert>& row : map) {
    for (MappedExpert& expert : row) {
      if (cache_->holds(id)) expert.tier = MappedExpert::Tier::kCard;
      expert.heat = cache_->score(id++);
    }
  }
  return map;
}

void CardResidence::on_experts_memory(std::span<const std::uint8_t> memory) {
  finish_pinning();
  pinning_ =
      std::async(std::launch::async, [this, memory] { (card_.pin(memory) ? pinned_ : unpinned_).push_back(memory); });
}

void CardResidence::finish_pinning() {
  if (pinning_.valid()) pinning_.get();
}

void CardResidence::on_open(std::span<const ExpertBank> banks, std::span<std::uint8_t> spare) {
  finish_pinning();
  if (banks.empty()) return;
  banks_ = banks;
  banks_for_card_.assign(banks.begin(), banks.end());
  if (!unpinned_.empty()) stage_unpinned();
  card_.attach(banks_for_card_, *this);
  const auto began = Clock::now();
  cache_.emplace(card_, banks_for_card_, spare, most_experts_, std::exchange(seed_, {}));
  link_rate_ = static_cast<double>(cache_->copied_bytes()) / (seconds_since(began) - cache_->store_seconds());
}

void CardResidence::stage_unpinned() {
  // The system's limit has been reached, and the ring and the driver count against it too.
  if (!pinned_.empty()) {
    card_.unpin(unpinned_.emplace_back(pinned_.back()));
    pinned_.pop_back();
  }
  std::size_t bytes = 0;
  for (const std::span<const std::uint8_t> memory : unpinned_) bytes += memory.size();
  log_warning(
      "the system refused to pin {} of experts. The CPU will copy those on their way to the card, and compute more of "
      "them itself, which is slower. Windows pins only part of RAM; on Linux, see ulimit -l",
      byte_count(bytes));
  staged_.emplace(card_, pool_, banks_, unpinned_);
  for (ExpertBank& bank : banks_for_card_) {
    if (staged_->serves(bank)) bank.store = &*staged_;
  }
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
  if (cache_->in_narrow_pass() && !cache_->holds_all()) pool_.stay_awake();
}

void CardResidence::on_end() {
  if (!cache_) return;
  const auto began = Clock::now();
  if (host_rate_.known()) cache_->share_misses(link_share());
  gap_.end_pass();
  cache_->set_gap_bytes(gap_.seconds() * link_rate_);
  cache_->end_pass();
  if (cache_->in_narrow_pass() && tier() != nullptr) tier()->tend();
  upkeep_seconds_ += seconds_since(began);
}

// Pinned memory is sent or filled in a fifth of the time.
void CardResidence::on_new_box(std::span<const std::uint8_t> before, std::span<std::uint8_t> box) {
  if (std::erase_if(pinned_, [&](auto memory) { return memory.data() == before.data(); }) > 0) card_.unpin(before);
  clear_pages(box, pool_);
  if (card_.pin(box)) pinned_.push_back(box);
}

void CardResidence::compute(const ExpertBank& bank, std::span<const Miss> misses) {
  // In a pipeline, several cards' wide passes run at once.
  const auto turn = cache_->in_narrow_pass() ? std::unique_lock<std::mutex>() : pool_.take_turn();
  const auto began = Clock::now();
  kernels_.compute(banks_[bank.index], misses);
  const auto ended = Clock::now();
  const double seconds = std::chrono::duration<double>(ended - began).count();
  compute_seconds_ += seconds;
  if (!cache_->in_narrow_pass()) return;  // the rate is for experts with a row or two
  std::size_t experts = 1;
  for (std::size_t i = 1; i < misses.size(); ++i) experts += misses[i].expert != misses[i - 1].expert ? 1 : 0;
  host_rate_.add(experts * bank.shape.record_bytes(), seconds);
  gap_.note_misses(bank.index, began, ended);
}

void CardResidence::compute_beside(const ExpertBank& bank, std::span<const Miss> misses,
                                   const std::function<void()>& chore) {
  if (banks_[bank.index].store != nullptr) return ExpertHost::compute_beside(bank, misses, chore);
  const auto turn = pool_.take_turn();
  compute_seconds_ += seconds_of([&] { kernels_.compute_beside(banks_[bank.index], misses, chore); });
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
  if (tier() != nullptr) return {};  // the card would overwrite experts before they had gone back to RAM
  return cache_->keep_streamed(bank, experts);
}

void CardResidence::use_lull() {
  if (tier() != nullptr) tier()->tend();
  cache_->use_lull();
}

}  // namespace varve
