#include "cpu/expert_kernels.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "cpu/rows.h"
#include "ops/expert_store.h"

namespace varve::cpu {
namespace {

/// The groups of an input that are one item.
constexpr int kPieceGroups = 10;

/// Up to this many distinct inputs, each thread quantises them all for itself: that is quicker than sharing the work.
constexpr int kMostPrivateInputs = 2;

/// A group of hidden values comes from four consecutive items: its tiles of gate, and then those of up.
constexpr int kGroupTiles = kGroupWeights / kTileRows;
constexpr int kGroupItems = 2 * kGroupTiles;

}  // namespace

ExpertKernels::ExpertKernels(WorkerPool& pool, InstructionSet cap)
    : pool_(pool),
      kernels_(best_kernels(cap)),
      input_shares_(pool.threads()),
      hidden_shares_(pool.threads()),
      down_shares_(pool.threads()) {}

void ExpertKernels::compute(const ExpertBank& bank, std::span<const Miss> misses) { compute(bank, {}, misses); }

void ExpertKernels::compute(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses) {
  if (misses.empty()) return;
  if (bank.store != nullptr) return compute_from_store(bank, shared, misses);
  compute_at_hand(bank, shared, misses);
}

/// What RAM has is computed while the disk reads the rest.
void ExpertKernels::compute_from_store(const ExpertBank& bank, const FeedForward& shared,
                                       std::span<const Miss> misses) {
  std::vector<int> experts;
  std::vector<Miss> some;
  for (const Miss& miss : misses) {
    if (miss.expert == bank.experts) {
      some.push_back(miss);
    } else if (experts.empty() || experts.back() != miss.expert) {
      experts.push_back(miss.expert);
    }
  }
  held_.resize(bank.experts);
  use_in_groups(bank, std::move(experts), [&](std::span<const HeldExpert> group) {
    for (const auto [expert, record] : group) {
      held_[expert] = record;
      std::ranges::copy(std::ranges::equal_range(misses, expert, {}, &Miss::expert), std::back_inserter(some));
    }
    compute_at_hand(bank, shared, some);
    some.clear();
  });
  if (!some.empty()) compute_at_hand(bank, shared, some);
}

void ExpertKernels::compute_at_hand(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses) {
  plan(bank, shared, misses);
  pool_.on_free_threads([this](int thread) { work(thread); });
}

void ExpertKernels::compute_beside(const ExpertBank& bank, std::span<const Miss> misses,
                                   const std::function<void()>& chore) {
  plan(bank, {}, misses);
  std::exception_ptr error;
  pool_.on_free_threads([&](int thread) {
    try {
      if (thread == 0) chore();
    } catch (...) {
      error = std::current_exception();
    }
    work(thread);
  });
  if (error) std::rethrow_exception(error);
}

void ExpertKernels::plan(const ExpertBank& bank, const FeedForward& shared, std::span<const Miss> misses) {
  misses_ = misses;
  input_groups_ = bank.shape.gate.groups();
  hidden_groups_ = std::max(bank.shape.down.groups(), shared.down.groups());
  down_tiles_ = bank.shape.down.tiles();
  plan_runs(bank, shared);
  plan_operands();

  const int threads = pool_.threads();
  const int runs = static_cast<int>(runs_.size());
  if (!private_inputs_)
    input_shares_.deal(static_cast<int>(distinct_inputs_.size()) * ceil_div(input_groups_, kPieceGroups));
  hidden_shares_.deal(hidden_tiles_);
  down_shares_.deal(runs * down_tiles_);
  constexpr int kGap = 8;  // so that two threads do not write to one cache line
  thread_stretches_ = ceil_div(hidden_tiles_, threads) + runs + kGap;
  stretches_.take(static_cast<std::size_t>(threads) * thread_stretches_);
}

void ExpertKernels::plan_runs(const ExpertBank& bank, const FeedForward& shared) {
  runs_.clear();
  hidden_tiles_ = 0;
  for (int i = 0; i < std::ssize(misses_); ++i) {
    const int expert = misses_[i].expert;
    if (i == 0 || expert != misses_[i - 1].expert || runs_.back().count == kMaxTileOperands) {
      runs_.push_back({expert == bank.experts ? shared : bank.shape.at(record_of(bank, expert)), i, 0, hidden_tiles_});
      hidden_tiles_ += runs_.back().weights.down.groups() * kGroupItems;
    }
    ++runs_.back().count;
  }
  tallies_.take(hidden_tiles_ / kGroupItems);
}

/// A row that goes to several experts is quantised once.
void ExpertKernels::plan_operands() {
  distinct_inputs_.clear();
  for (const Miss& miss : misses_) distinct_inputs_.push_back(miss.input);
  std::ranges::sort(distinct_inputs_);
  distinct_inputs_.erase(std::ranges::unique(distinct_inputs_).begin(), distinct_inputs_.end());

  const std::size_t groups = misses_.size() * hidden_groups_;
  private_inputs_ = distinct_inputs_.size() <= kMostPrivateInputs;
  quantised_inputs_.take((private_inputs_ ? pool_.threads() : 1) * distinct_inputs_.size() * input_groups_);
  const QuantisedGroup* quantised_hidden = quantised_hidden_.take(groups);
  const HiddenGroup* hidden = hidden_.take(groups);
  gates_and_ups_.take(groups * kGroupItems);

  input_rows_.clear();
  hiddens_.clear();
  for (std::size_t i = 0; i < misses_.size(); ++i) {
    const float* input = misses_[i].input;
    const auto index = std::ranges::lower_bound(distinct_inputs_, input) - distinct_inputs_.begin();
    input_rows_.push_back(static_cast<int>(index));
    hiddens_.push_back({row_at(hidden, i, hidden_groups_)->values, row_at(quantised_hidden, i, hidden_groups_)});
  }
}

void ExpertKernels::work(int thread) {
  ReadAhead::Stretch* const first = row_at(stretches_.data(), thread, thread_stretches_);
  ReadAhead::Stretch* const first_down = list_hidden(thread, first);
  ReadAhead::Stretch* const end = list_down(thread, first_down);
  ReadAhead ahead({first, end});
  const QuantisedGroup* inputs = private_inputs_ ? quantise_alone(thread) : quantise_together(thread, ahead);

  hidden_shares_.work(
      thread, [&](int item) { multiply_hidden(item, inputs, &ahead); },
      [&](int item) { multiply_hidden(item, inputs, nullptr); });
  if (!ahead.reached(first_down)) ahead = ReadAhead({first_down, end});
  hidden_shares_.await([&] { ahead.gain(); });

  down_shares_.work(
      thread, [&](int item) { multiply_down(item, &ahead); }, [&](int item) { multiply_down(item, nullptr); });
}

ReadAhead::Stretch* ExpertKernels::list_hidden(int thread, ReadAhead::Stretch* out) const {
  const int end = hidden_shares_.first_of(thread + 1);
  for (int item = hidden_shares_.first_of(thread); item < end; ++item) *out++ = hidden_tile(item).bytes();
  return out;
}

ReadAhead::Stretch* ExpertKernels::list_down(int thread, ReadAhead::Stretch* out) const {
  const int end = down_shares_.first_of(thread + 1);
  for (int item = down_shares_.first_of(thread); item < end;) {
    const Tile tile = down_tile(item);
    const int tiles = std::min(end - item, down_tiles_ - tile.index);
    *out++ = {tile.matrix->tile(tile.index), tile.matrix->tile(tile.index + tiles)};
    item += tiles;
  }
  return out;
}

ExpertKernels::Tile ExpertKernels::hidden_tile(int item) const {
  const Run& run = std::ranges::upper_bound(runs_, item, {}, &Run::first_hidden_tile)[-1];
  const int within = item - run.first_hidden_tile;
  return {&run, within % kGroupItems < kGroupTiles ? &run.weights.gate : &run.weights.up,
          within / kGroupItems * kGroupTiles + within % kGroupTiles};
}

ExpertKernels::Tile ExpertKernels::down_tile(int item) const {
  const Run& run = runs_[item / down_tiles_];
  return {&run, &run.weights.down, item % down_tiles_};
}

const QuantisedGroup* ExpertKernels::quantise_alone(int thread) {
  QuantisedGroup* groups = row_at(quantised_inputs_.data(), thread, distinct_inputs_.size() * input_groups_);
  for (int row = 0; row < std::ssize(distinct_inputs_); ++row) {
    kernels_.quantise(distinct_inputs_[row], input_groups_, row_at(groups, row, input_groups_));
  }
  return groups;
}

const QuantisedGroup* ExpertKernels::quantise_together(int thread, ReadAhead& ahead) {
  const int pieces = ceil_div(input_groups_, kPieceGroups);
  const auto quantise = [&](int item) {
    const int row = item / pieces;
    const int first = item % pieces * kPieceGroups;
    kernels_.quantise(row_at(distinct_inputs_[row], first, kGroupWeights),
                      std::min(kPieceGroups, input_groups_ - first),
                      row_at(quantised_inputs_.data(), row, input_groups_) + first);
    ahead.gain();
  };
  input_shares_.work(thread, quantise, quantise);
  input_shares_.await([&] { ahead.gain(); });
  return quantised_inputs_.data();
}

/// Without `ahead`, the tile is of another thread's share.
void ExpertKernels::multiply(const Tile& tile, const Operand* operands, ReadAhead* ahead, TileSums* sums) const {
  const ReadAhead::Stretch bytes = tile.bytes();
  ReadAhead alone({&bytes, 1});
  if (ahead == nullptr) ahead = &alone;
  ahead->begin_tile();
  kernels_.tile_kernel(tile.matrix->type)({bytes.data(), tile.matrix->columns, operands, tile.run->count, ahead, sums});
}

/// Whoever finishes the last tile of a group goes on to its hidden values, which saves a step.
void ExpertKernels::multiply_hidden(int item, const QuantisedGroup* inputs, ReadAhead* ahead) {
  const Tile tile = hidden_tile(item);
  const Run& run = *tile.run;
  const int group = tile.index / kGroupTiles;
  TileSums* sums = row_at(gates_and_ups_.data(), run.first * hidden_groups_ + group * run.count, kGroupItems);
  Operand operands[kMaxTileOperands];
  for (int i = 0; i < run.count; ++i) {
    const int row = input_rows_[run.first + i];
    operands[i] = {distinct_inputs_[row], row_at(inputs, row, input_groups_)};
  }
  multiply(tile, operands, ahead, row_at(sums, item % kGroupItems, run.count));

  const std::atomic_ref tally(tallies_.data()[item / kGroupItems].tiles);
  if (tally.fetch_add(1, std::memory_order_acq_rel) + 1 < kGroupItems) return;
  tally.store(0, std::memory_order_relaxed);
  for (int i = 0; i < run.count; ++i) {
    const int at = (run.first + i) * hidden_groups_ + group;
    float* values = hidden_.data()[at].values;
    for (int t = 0; t < kGroupTiles; ++t) {
      kernels_.swiglu(sums[t * run.count + i].rows, sums[(kGroupTiles + t) * run.count + i].rows, kTileRows,
                      row_at(values, t, kTileRows));
    }
    kernels_.quantise(values, 1, quantised_hidden_.data() + at);
  }
}

void ExpertKernels::multiply_down(int item, ReadAhead* ahead) {
  const Tile tile = down_tile(item);
  const std::span misses = misses_.subspan(tile.run->first, tile.run->count);
  // The next claim waits for these stores, so their lines had better be here by then.
  for (const Miss& miss : misses) __builtin_prefetch(row_at(miss.out, tile.index, kTileRows), 1);
  TileSums sums[kMaxTileOperands];
  multiply(tile, &hiddens_[tile.run->first], ahead, sums);
  for (std::size_t i = 0; i < misses.size(); ++i) store_tile(sums[i], *tile.matrix, tile.index, misses[i].out);
}

}  // namespace varve::cpu
