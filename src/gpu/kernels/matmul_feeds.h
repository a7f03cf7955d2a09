#pragma once

// How weights and inputs reach a wide product's shared memory, a group of 32 columns at a time. Both feeds run ahead of
// the arithmetic and start again after the last group, so that nothing in a step depends on where a panel ends.

#include "gpu/kernels/matmul.h"
#include "gpu/kernels/weight_readers.h"

namespace varve::gpu {

inline constexpr int kMatmulThreads = kPanelStrips * kWarpLanes;

/// Goes round the groups of this block's slice.
struct GroupCursor {
  int first;
  int end;
  int at;

  VARVE_DEVICE explicit GroupCursor(const MatmulArgs& args)
      : first(block_z() * args.slice_groups),
        end(minimum(first + args.slice_groups, args.parts[0].matrix.groups())),
        at(first) {}

  /// True if it starts again.
  VARVE_DEVICE bool advance() {
    const bool wraps = ++at == end;
    at = wraps ? first : at;
    return wraps;
  }
};

struct HalfGroup {
  uint32_t pairs[kGroupWeights / 2];
};

/// Loads a group of 32 weights, and later turns it into halves.
template <class Reader, bool = Reader::kQuantised>
struct LoadedGroup {
  typename Reader::Raw raw;

  VARVE_DEVICE void load(const uint8_t* tile, int row, int group) { raw = Reader::load(tile, row, group); }

  VARVE_DEVICE HalfGroup decode(int group, const uint32_t* codebook) const {
    // A byte b under the exponent of 1024 is the half 1024 + b, so a signed one needs 128 added and 1152 taken away.
    constexpr uint32_t kExponents = 0x64646464u, kMinus1152 = 0xe480e480u;
    const auto weights = Reader::unpack(raw, group, codebook);
    HalfGroup out;
    VARVE_UNROLL
    for (int i = 0; i < kGroupWeights / 2; ++i) {
      const int half = i / 8;
      const uint32_t scale = pack_halves(weights.scale[half], weights.scale[half]);
      const uint32_t biased = permute_bytes(weights.q[i / 2] ^ 0x80808080u, kExponents, i % 2 ? 0x4342 : 0x4140);
      const uint32_t values = halves_add(biased, kMinus1152);
      if constexpr (Reader::kHasOffset) {
        out.pairs[i] = halves_fma(values, scale, pack_halves(weights.offset[half], weights.offset[half]));
      } else {
        out.pairs[i] = halves_mul(values, scale);
      }
    }
    return out;
  }
};

template <class Reader>
struct LoadedGroup<Reader, false> {
  static constexpr int kSteps = kGroupWeights / Reader::kColumns, kStepPairs = Reader::kColumns / 2;
  typename Reader::Raw raw[kSteps];

  VARVE_DEVICE void load(const uint8_t* tile, int row, int group) {
    VARVE_UNROLL
    for (int i = 0; i < kSteps; ++i) raw[i] = Reader::load(tile, row, group * kSteps + i);
  }

  VARVE_DEVICE HalfGroup decode(int /*group*/, const uint32_t* /*codebook*/) const {
    HalfGroup out;
    VARVE_UNROLL
    for (int i = 0; i < kGroupWeights / 2; ++i) {
      if constexpr (Reader::kWeightType == WeightType::F16) {
        out.pairs[i] = raw[i / kStepPairs].words[i % kStepPairs];
      } else {
        const Float2 values = Reader::pair(raw[i / kStepPairs], i % kStepPairs);
        out.pairs[i] = pack_halves(values.x, values.y);
      }
    }
    return out;
  }
};

/// A lane's row of the weights, and then the same row of another tile.
template <class Reader>
class WeightFeed {
 public:
  VARVE_DEVICE WeightFeed(const MatmulArgs& args, const uint8_t* tile, int row)
      : cursor_(args),
        tile_bytes_(args.parts[0].matrix.tile_bytes),
        span_bytes_(kSpanGroups * tile_bytes_ / args.parts[0].matrix.groups()),
        row_(row),
        tile_(tile),
        next_tile_(tile) {
    prefetch_span(tile, cursor_.first);
    prefetch();
    load();
  }

  VARVE_DEVICE void go_on_with(const uint8_t* tile) {
    next_tile_ = tile;
    prefetch_span(tile, cursor_.first);
  }

  /// Loads run only one step ahead, which covers the cache's latency but not the memory's.
  VARVE_DEVICE void prefetch() const {
    if (cursor_.at % unsigned{kSpanGroups} == 0) prefetch_span(tile_, cursor_.at + kSpanGroups);
  }

  VARVE_DEVICE HalfGroup take(const uint32_t* codebook) {
    const HalfGroup decoded = loaded_.decode(loaded_group_, codebook);
    load();
    return decoded;
  }

 private:
  VARVE_DEVICE void load() {
    loaded_group_ = cursor_.at;
    loaded_.load(tile_, row_, loaded_group_);
    tile_ = cursor_.advance() ? next_tile_ : tile_;
  }

  VARVE_DEVICE void prefetch_span(const uint8_t* tile, int group) const {
    const int offset = group / kSpanGroups * span_bytes_;
    if (row_ == 0 && group < cursor_.end) prefetch_to_cache(tile + offset, minimum(span_bytes_, tile_bytes_ - offset));
  }

  GroupCursor cursor_;
  int tile_bytes_;
  int span_bytes_;
  int row_;
  const uint8_t* tile_;
  const uint8_t* next_tile_;
  LoadedGroup<Reader> loaded_;
  int loaded_group_ = 0;
};

/// A thread's share of copying the block's input rows through a ring of stages: 16 bytes of a row or two, each step.
class InputFeed {
 public:
  using Stage = Half[kMatmulRows][MatmulShared::kStride];

  VARVE_DEVICE InputFeed(const MatmulArgs& args, const RowRun& run, MatmulShared& shared)
      : shared_(shared), cursor_(args), tall_(run.count > kShareRows) {
    VARVE_UNROLL
    for (int i = 0; i < kShares; ++i) {
      // Rows past the run's end repeat its last, and their results are dropped.
      const int place = run.first + minimum(own_row(i), run.count - 1);
      const size_t row = args.input_rows ? args.input_rows[place] : place;
      sources_[i] = args.input.halves + row * args.parts[0].matrix.columns + own_column();
      if (own_column() == 0) shared.scales[own_row(i)] = args.input.scales ? args.input.scales[row] : 1;
    }
    VARVE_UNROLL
    for (int i = 0; i < kStages; ++i) refill();
  }

  /// Whether more than half of the rows are in use. The others are not copied.
  VARVE_DEVICE bool tall() const { return tall_; }
  VARVE_DEVICE const Stage& stage() const { return shared_.inputs[stage_]; }

  /// The whole block calls these. The first also waits for earlier copies.
  VARVE_DEVICE static void await_first() {
    wait_copies<kStages - 1>();
    block_barrier();
  }
  VARVE_DEVICE void next_stage() {
    wait_copies<kStages - 2>();
    scattered_barrier(kMatmulThreads);  // a warp without a strip has a loop of its own
    refill();
  }
  VARVE_DEVICE static void finish() { wait_copies<0>(); }

 private:
  static constexpr int kStages = MatmulShared::kStages;
  static constexpr int kRowThreads = kGroupWeights / 8, kShareRows = kMatmulThreads / kRowThreads;
  static constexpr int kShares = 2;
  static_assert(kShares * kShareRows == kMatmulRows);

  VARVE_DEVICE static int own_row(int share) { return thread_index() / kRowThreads + share * kShareRows; }
  VARVE_DEVICE static int own_column() { return thread_index() % kRowThreads * 8; }

  VARVE_DEVICE void refill() {
    VARVE_UNROLL
    for (int i = 0; i < kShares; ++i) {
      if (i > 0 && !tall_) break;
      copy_async_16(&shared_.inputs[stage_][own_row(i)][own_column()], sources_[i] + cursor_.at * kGroupWeights);
    }
    commit_copies();
    cursor_.advance();
    stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
  }

  MatmulShared& shared_;
  GroupCursor cursor_;
  bool tall_;
  int stage_ = 0;
  const Half* sources_[kShares];
};

}  // namespace varve::gpu
