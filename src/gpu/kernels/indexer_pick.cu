// The indexer's choice of the best blocks, without a sort. Scores are never negative, so they order as their bits do:
// three histograms find the bits of the lowest score to be taken, and one more sweep writes the winners in order.

#include "gpu/kernels/attention_parts.h"
#include "gpu/kernels/indexer.h"

namespace varve::gpu {
namespace {

struct alignas(16) FourWords {
  uint32_t v[4];
};

/// The scores of a row. Each warp owns a consecutive share, which it reads in order.
class RowScores {
 public:
  VARVE_DEVICE RowScores(const float* scores, int count) : scores_(scores), count_(count) {
    const int share = round_up(ceil_div(count, kPickWarps), kSweep);
    begin_ = warp_index() * share;
    end_ = minimum(count, begin_ + share);
  }

  /// The whole warp calls `visit(block, the scores from there)`. The row is padded with zeros, which lose every tie.
  template <class Visit>
  VARVE_DEVICE void for_each(const Visit& visit) const {
    for (int base = begin_; base < end_; base += kSweep) {
      const int first = base + 4 * lane_index();
      FourWords scores[kLoads];
      VARVE_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int block = first + load * kWarpValues;
        scores[load] = *reinterpret_cast<const FourWords*>(scores_ + (block < count_ ? block : 0));
      }
      VARVE_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int block = first + load * kWarpValues;
        VARVE_UNROLL
        for (int i = 0; i < 4; ++i) scores[load].v[i] = block + i < count_ ? scores[load].v[i] : 0;
        visit(block, scores[load]);
      }
    }
  }

 private:
  static constexpr int kLoads = 4;  // in flight together
  static constexpr int kSweep = kLoads * kWarpValues;

  const float* scores_;
  int count_;
  int begin_;
  int end_;
};

VARVE_DEVICE int sum_of_earlier_lanes(int value) {
  int sum = value;
  VARVE_UNROLL
  for (int step = 1; step < kWarpLanes; step *= 2) {
    const int earlier = shuffle(sum, (lane_index() - step) & (kWarpLanes - 1));
    if (lane_index() >= step) sum += earlier;
  }
  return sum - value;
}

/// The sum of `value` over the threads of earlier warps. The whole block calls it, with `totals` not used before.
VARVE_DEVICE int sum_of_earlier_warps(int value, int32_t* totals) {
  const int total = warp_sum(value);
  if (lane_index() == 0) totals[warp_index()] = total;
  block_barrier();
  return warp_sum(lane_index() < warp_index() ? totals[lane_index()] : 0);
}

/// Every score above `bits` is taken, and the first `ties` of those equal to it.
struct Threshold {
  uint32_t bits;
  int ties;
};

VARVE_DEVICE Threshold find_threshold(PickShared& shared, const RowScores& row, int budget) {
  // The range in question is [low, low + width), and `wanted` of its scores are to be taken.
  uint32_t low = 0;
  uint32_t width = 1U << 31;
  int wanted = budget;
  VARVE_UNROLL
  for (int round = 0; round < PickShared::kRounds; ++round) {
    const int shift = 10 * (PickShared::kRounds - 1 - round);
    int32_t* histogram = shared.histograms[round];
    row.for_each([&](int, const FourWords& scores) {
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (scores.v[i] - low < width) atomic_add(histogram + ((scores.v[i] - low) >> shift), 1);
      }
    });
    block_barrier();

    // Threads take four bins each, from the top down.
    const int first_bin = PickShared::kBins - 4 * (thread_index() + 1);
    const FourWords bins = *reinterpret_cast<const FourWords*>(histogram + first_bin);
    const int mine = static_cast<int>(bins.v[0] + bins.v[1] + bins.v[2] + bins.v[3]);
    int above = sum_of_earlier_lanes(mine);
    above += sum_of_earlier_warps(mine, shared.warp_totals[round]);
    VARVE_UNROLL
    for (int i = 3; i >= 0; --i) {
      const int count = static_cast<int>(bins.v[i]);
      if (above < wanted && wanted <= above + count) {
        shared.chosen_bin = first_bin + i;
        shared.wanted_from_bin = wanted - above;
      }
      above += count;
    }
    block_barrier();

    low += static_cast<uint32_t>(shared.chosen_bin) << shift;
    width = 1U << shift;
    wanted = shared.wanted_from_bin;
  }
  return {low, wanted};
}

struct Tally {
  int above = 0;
  int equal = 0;

  VARVE_DEVICE void count(uint32_t score, uint32_t threshold) {
    above += score > threshold ? 1 : 0;
    equal += score == threshold ? 1 : 0;
  }
  VARVE_DEVICE void count(const FourWords& scores, uint32_t threshold) {
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) count(scores.v[i], threshold);
  }

  // Small tallies cross lanes as one word.
  VARVE_DEVICE int packed() const { return above << 16 | equal; }
  VARVE_DEVICE Tally plus_packed(int other) const { return {above + (other >> 16), equal + (other & 0xffff)}; }
};

VARVE_DEVICE void write_winners(PickShared& shared, const RowScores& row, Threshold threshold, int32_t* blocks) {
  Tally mine;
  row.for_each([&](int, const FourWords& scores) { mine.count(scores, threshold.bits); });
  Tally before_warp{sum_of_earlier_warps(mine.above, shared.warp_totals[PickShared::kRounds]),
                    sum_of_earlier_warps(mine.equal, shared.warp_totals[PickShared::kRounds + 1])};

  row.for_each([&](int block, const FourWords& scores) {
    Tally here;
    here.count(scores, threshold.bits);
    Tally before = before_warp.plus_packed(sum_of_earlier_lanes(here.packed()));
    before_warp = before_warp.plus_packed(warp_sum(here.packed()));
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (scores.v[i] > threshold.bits || (scores.v[i] == threshold.bits && before.equal < threshold.ties)) {
        blocks[before.above + minimum(before.equal, threshold.ties)] = block + i;
      }
      before.count(scores.v[i], threshold.bits);
    }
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
  VARVE_UNROLL
  for (int round = 0; round < PickShared::kRounds; ++round) {
    *reinterpret_cast<FourWords*>(shared.histograms[round] + 4 * thread_index()) = {};
  }
  block_barrier();
  await_previous();

  const RowScores scores(args.scores + static_cast<size_t>(block_x()) * args.stride, blocks);
  write_winners(shared, scores, find_threshold(shared, scores, op.budget), op.blocks + row * op.budget);
}

}  // namespace varve::gpu
