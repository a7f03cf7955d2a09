// The indexer's choice of the best blocks, without a sort. Scores are never negative, so they order as their bits do:
// histograms find the bits of the lowest score to be taken, and one more sweep writes the winners in order.
//
// The best n blocks lie in the n pages whose own best are highest. So a long row's pages are chosen first, in the same
// way, and the scores of the others are never read.

#include "gpu/kernels/indexer.h"
#include "gpu/kernels/token_run.h"

namespace varve::gpu {
namespace {

constexpr int kPickThreads = kPickBlocks.threads;

struct alignas(16) FourWords {
  uint32_t v[4];
};

/// Consecutive scores, padded with zeros. Those come last in their row, and so lose every tie.
struct Run {
  int first;  // the number of its first score; negative if there is no such run
  uint32_t scores[kPickRun];
};

/// Some of the runs of a row of `count` scores, which the threads take in turn. A thread keeps its first in registers.
class Runs {
 public:
  /// `chosen` lists them, ascending; null for the row's first.
  VARVE_DEVICE Runs(const float* row, int count, const int32_t* chosen, int runs)
      : row_(row), count_(count), chosen_(chosen), runs_(runs), first_(load(thread_index())) {}

  /// The whole block calls `visit(run)` equally often.
  template <class Visit>
  VARVE_DEVICE void for_each(const Visit& visit) const {
    visit(first_);
    for (int base = kPickThreads; base < runs_; base += kPickThreads) visit(load(base + thread_index()));
  }

 private:
  VARVE_DEVICE Run load(int index) const {
    if (index >= runs_) return {-1, {}};
    Run run{kPickRun * (chosen_ != nullptr ? chosen_[index] : index), {}};
    VARVE_UNROLL
    for (int at = 0; at < kPickRun; at += 4) {
      const FourWords four = *reinterpret_cast<const FourWords*>(row_ + run.first + at);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) run.scores[at + i] = run.first + at + i < count_ ? four.v[i] : 0;
    }
    return run;
  }

  const float* row_;
  int count_;
  const int32_t* chosen_;
  int runs_;
  Run first_;
};

struct Sums {
  int earlier;  // over the threads before this one
  int all;
};

/// The whole block calls it, and passes a barrier before it does so again.
VARVE_DEVICE Sums block_sums(PickShared& shared, int value) {
  int sum = value;
  VARVE_UNROLL
  for (int step = 1; step < kWarpLanes; step *= 2) {
    const int earlier = shuffle(sum, (lane_index() - step) & (kWarpLanes - 1));
    if (lane_index() >= step) sum += earlier;
  }
  if (lane_index() == kWarpLanes - 1) shared.warp_totals[warp_index()] = sum;
  block_barrier();
  const int total = lane_index() < kPickWarps ? shared.warp_totals[lane_index()] : 0;
  return {warp_sum(lane_index() < warp_index() ? total : 0) + sum - value, warp_sum(total)};
}

/// Threads take four bins each, from the top down.
VARVE_DEVICE int first_own_bin() { return PickShared::kBins - 4 * (thread_index() + 1); }
VARVE_DEVICE FourWords& own_bins(PickShared& shared) {
  return *reinterpret_cast<FourWords*>(shared.histogram + first_own_bin());
}

/// Every score above `bits` is taken, and the first `ties` of those equal to it.
struct Threshold {
  uint32_t bits;
  int ties;
};

/// The histogram is empty before and after.
VARVE_DEVICE Threshold find_threshold(PickShared& shared, const Runs& runs, int budget) {
  // The range in question is [low, low + width), and `wanted` of its scores are to be taken.
  uint32_t low = 0;
  uint32_t width = 1U << 31;
  int wanted = budget;
  VARVE_NO_UNROLL
  for (int shift = 20; shift >= 0; shift -= 10) {
    runs.for_each([&](const Run& run) {
      if (run.first < 0) return;
      VARVE_UNROLL
      for (int i = 0; i < kPickRun; ++i) {
        if (run.scores[i] - low < width) atomic_add(shared.histogram + ((run.scores[i] - low) >> shift), 1);
      }
    });
    block_barrier();

    const FourWords bins = own_bins(shared);
    own_bins(shared) = {};
    int above = block_sums(shared, static_cast<int>(bins.v[0] + bins.v[1] + bins.v[2] + bins.v[3])).earlier;
    VARVE_UNROLL
    for (int i = 3; i >= 0; --i) {
      const int count = static_cast<int>(bins.v[i]);
      if (above < wanted && wanted <= above + count) {
        shared.chosen_bin = first_own_bin() + i;
        shared.wanted_from_bin = wanted == above + count ? 0 : wanted - above;
      }
      above += count;
    }
    block_barrier();

    low += static_cast<uint32_t>(shared.chosen_bin) << shift;
    width = 1U << shift;
    wanted = shared.wanted_from_bin;
    if (wanted == 0) return {low, budget};
  }
  return {low, wanted};
}

/// Writes the numbers of the best `budget` scores, ascending. The whole block sees them on return.
VARVE_DEVICE void pick(PickShared& shared, const Runs& runs, int budget, int32_t* winners) {
  static_assert(kPickThreads * kPickRun < 1 << 15, "two tallies cross the block as one word");
  const Threshold threshold = find_threshold(shared, runs, budget);
  int all_above = 0;
  int all_equal = 0;
  runs.for_each([&](const Run& run) {
    uint32_t above = 0;  // a bit for each score
    uint32_t equal = 0;
    VARVE_UNROLL
    for (int i = 0; i < kPickRun; ++i) {
      above |= run.scores[i] > threshold.bits ? 1U << i : 0;
      equal |= run.scores[i] == threshold.bits ? 1U << i : 0;
    }
    if (run.first < 0) equal = 0;
    const Sums sums = block_sums(shared, popcount(above) << 16 | popcount(equal));

    int ties = all_equal + (sums.earlier & 0xffff);
    int32_t* next = winners + all_above + (sums.earlier >> 16) + minimum(ties, threshold.ties);
    for (uint32_t left = above | equal; left != 0; left &= left - 1) {
      const int i = first_set_bit(left);
      if ((above >> i & 1) != 0 || ties++ < threshold.ties) *next++ = run.first + i;
    }
    all_above += sums.all >> 16;
    all_equal += sums.all & 0xffff;
    block_barrier();
  });
}

}  // namespace

VARVE_KERNEL(pick_blocks, kPickBlocks) {
  release_next();
  const SelectBlocks& op = args.op;
  const int row = args.first_row + block_x();
  const int blocks = whole_blocks(single_token(op.batch, row).first_position);
  if (blocks <= op.budget) {
    await_previous();
    return;
  }

  PickShared& shared = *shared_memory<PickShared>();
  own_bins(shared) = {};
  block_barrier();
  await_previous();

  const size_t first = static_cast<size_t>(block_x()) * args.stride;
  const int pages = ceil_div(blocks, kPageBlocks);
  const bool is_long = pages > maximum(op.budget, 2 * kPickThreads);
  if (is_long) {
    const Runs bests(args.page_bests + first / kPageBlocks, pages, nullptr, ceil_div(pages, kPickRun));
    pick(shared, bests, op.budget, shared.best_pages);
  }
  const Runs scores(args.scores + first, blocks, is_long ? shared.best_pages : nullptr, is_long ? op.budget : pages);
  pick(shared, scores, op.budget, op.blocks + row * op.budget);
}

}  // namespace varve::gpu
