#include "tiers/staged_experts.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "cpu/worker_pool.h"
#include "ops/arena.h"

namespace varve {
namespace {

constexpr int kMostStages = 64;
constexpr std::size_t kPieceBytes = 64 << 10;

}  // namespace

StagedExperts::StagedExperts(Device& card, cpu::WorkerPool& pool, std::span<const ExpertBank> banks, Ranges unpinned)
    : pool_(pool), banks_(banks), unpinned_(std::move(unpinned)) {
  std::size_t bytes = 0;
  for (const ExpertBank& bank : banks) bytes = std::max(bytes, round_up(bank.shape.record_bytes(), kDeviceAlignment));
  const int count = std::clamp(banks.front().experts / 2, 2, kMostStages);
  auto* memory = static_cast<std::uint8_t*>(card.allocate_mapped(count * bytes));
  for (int i = 0; i < count; ++i) stages_.push_back({memory + i * bytes});
}

ExpertStore::Place StagedExperts::place(int bank, int expert) {
  return banks_[bank].store != nullptr ? banks_[bank].store->place(bank, expert) : Place::kKept;
}

void StagedExperts::expect(int bank, std::span<const int> experts) {
  if (ExpertStore* store = banks_[bank].store) store->expect(bank, experts);
}

const std::uint8_t* StagedExperts::hold(int bank, int expert) {
  Stage* stage = stage_of(bank, expert);
  if (stage == nullptr) {
    if (std::ranges::all_of(stages_, &Stage::holds)) return nullptr;  // before a read is spent on it
    const std::uint8_t* source = hold_source(bank, expert);
    if (source == nullptr || !is_unpinned(source)) return source;
    stage = take_stage(bank, expert, source, 0);
  }
  ++stage->holds;
  if (const std::uint8_t* source = std::exchange(stage->source, nullptr)) {
    const std::size_t bytes = banks_[bank].shape.record_bytes();
    pool_.for_each(static_cast<int>(ceil_div(bytes, kPieceBytes)), [&](int piece) {
      const std::size_t first = piece * kPieceBytes;
      std::copy_n(source + first, std::min(kPieceBytes, bytes - first), stage->memory + first);
    });
    let_go_of_source(bank, expert);
  }
  return stage->memory;
}

// Half of the stages are spared for passes.
bool StagedExperts::reserve(int bank, int expert) {
  Stage* stage = stage_of(bank, expert);
  if (stage == nullptr) {
    ExpertStore* store = banks_[bank].store;
    if (store != nullptr && !store->reserve(bank, expert)) return false;
    const std::uint8_t* source = hold_source(bank, expert);
    let_go_of_source(bank, expert);  // the reservation keeps it there
    if (!is_unpinned(source)) return true;
    stage = take_stage(bank, expert, source, stages_.size() / 2);
  }
  if (stage != nullptr) ++stage->holds;
  return stage != nullptr;
}

void StagedExperts::let_go(int bank, int expert) {
  Stage* stage = stage_of(bank, expert);
  if (stage == nullptr || (--stage->holds == 0 && stage->source != nullptr)) let_go_of_source(bank, expert);
}

void StagedExperts::note_cached(int bank, int expert) {
  if (ExpertStore* store = banks_[bank].store) store->note_cached(bank, expert);
}

std::uint8_t* StagedExperts::note_dropped(int bank, int expert, bool ever_used) {
  ExpertStore* store = banks_[bank].store;
  std::uint8_t* room = store != nullptr ? store->note_dropped(bank, expert, ever_used) : nullptr;
  if (room == nullptr || !is_unpinned(room)) return room;
  note_returned(bank, expert, room, false);
  return nullptr;
}

void StagedExperts::note_returned(int bank, int expert, const std::uint8_t* room, bool landed) {
  banks_[bank].store->note_returned(bank, expert, room, landed);
}

bool StagedExperts::is_unpinned(const std::uint8_t* record) const {
  return std::ranges::any_of(unpinned_, [&](std::span<const std::uint8_t> range) {
    return !std::less()(record, range.data()) && std::less()(record, range.data() + range.size());
  });
}

StagedExperts::Stage* StagedExperts::stage_of(int bank, int expert) {
  const auto found = std::ranges::find_if(
      stages_, [&](const Stage& stage) { return stage.holds > 0 && stage.bank == bank && stage.expert == expert; });
  return found != stages_.end() ? &*found : nullptr;
}

StagedExperts::Stage* StagedExperts::take_stage(int bank, int expert, const std::uint8_t* source, std::size_t spared) {
  if (std::cmp_less_equal(std::ranges::count(stages_, 0, &Stage::holds), spared)) {
    let_go_of_source(bank, expert);
    return nullptr;
  }
  Stage& stage = *std::ranges::find(stages_, 0, &Stage::holds);
  stage = {stage.memory, bank, expert, 0, source};
  return &stage;
}

const std::uint8_t* StagedExperts::hold_source(int bank, int expert) {
  return banks_[bank].store != nullptr ? banks_[bank].store->hold(bank, expert) : banks_[bank].record(expert);
}

void StagedExperts::let_go_of_source(int bank, int expert) {
  if (ExpertStore* store = banks_[bank].store) store->let_go(bank, expert);
}

}  // namespace varve
