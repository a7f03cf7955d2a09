// A warp owns a strip of 32 weight rows, one a lane. Each step it multiplies a group of their columns with all the
// block's input rows, and meanwhile decodes the next group to f16 in shared memory of its own.

#include "gpu/kernels/matmul_feeds.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {
namespace {

constexpr int kStride = MatmulShared::kStride;
constexpr int kGap = sizeof(MatmulShared::EightRows::gap) / sizeof(Half);
constexpr int kFragment = 16;
constexpr int kInputFragments = kMatmulRows / kFragment;

/// The matrix's row, within a strip, that goes to this row of the strip's two fragments. On every card, a lane's sums
/// j and j + 2 of both fragments are then four consecutive outputs, and one store.
VARVE_DEVICE int source_row(int fragment_row) {
  const int apart = accumulator_row(2) - accumulator_row(0), row = fragment_row % kFragment;
  return 4 * (row % apart + row / (2 * apart) * apart) + fragment_row / kFragment * 2 + row / apart % 2;
}

/// The inverse.
VARVE_DEVICE int fragment_row(int source) {
  const int apart = accumulator_row(2) - accumulator_row(0), four = source / 4;
  return source % 4 / 2 * kFragment + four / apart * 2 * apart + source % 2 * apart + four % apart;
}

/// A warp's strip in one of its block's panels. `part` is null if the panel has more warps than strips are left.
struct Strip {
  const MatmulArgs::Part* part = nullptr;
  int index;

  VARVE_DEVICE Strip(const MatmulArgs& args, int panel)
      : index((block_x() * args.panels + panel) * kPanelStrips + warp_index()) {
    for (int i = 0; i < args.count && part == nullptr; ++i) {
      const int strips = ceil_div(args.parts[i].matrix.rows, kStripRows);
      if (index < strips) {
        part = &args.parts[i];
      } else {
        index -= strips;
      }
    }
  }

  /// This lane's. Without a strip, or past the last tile, it is some other lane's.
  VARVE_DEVICE const uint8_t* tile(const MatmulArgs& args, const RowRun& run) const {
    const Matrix matrix = (part ? *part : args.parts[0]).matrix;
    return (args.runs ? matrix.at(run.record + reinterpret_cast<size_t>(matrix.data)) : matrix)
        .tile(minimum(2 * index + lane_index() / kTileRows, matrix.tiles() - 1));
  }
};

/// A strip times the block's input rows.
class StripSums {
 public:
  VARVE_DEVICE void add(int fragment, const FragmentA (&weights)[2], const FragmentB& input) {
    multiply_add(sums_[0][fragment], weights[0], input);
    multiply_add(sums_[1][fragment], weights[1], input);
  }

  VARVE_DEVICE void store(const MatmulArgs& args, const Strip& strip, const RowRun& run, const float* scales) const {
    const MatmulArgs::Part& part = *strip.part;
    const int width = part.matrix.rows, first_column = strip.index * kStripRows, columns = width - first_column;
    const size_t start = (static_cast<size_t>(block_z()) * args.rows + run.first) * width + first_column;
    if (part.out == nullptr) {
      constexpr float kHeadroom = 64;
      Half* out = as_global(part.halves.halves) + start;
      for_own_sums(run.count, columns, [&](int row, int column, Float4 sums) {
        store4(out + (row * width + column), sums * (1 / kHeadroom));
      });
      for (int row = lane_index(); row < run.count && strip.index == 0; row += kWarpLanes) {
        part.halves.scales[run.first + row] = scales[row] * kHeadroom;
      }
      return;
    }
    float* out = as_global(part.out) + start;
    if (width % 4 == 0) {
      return for_own_sums(run.count, columns, [&](int row, int column, Float4 sums) {
        store4(out + (row * width + column), sums * scales[row]);
      });
    }
    for_own_sums(run.count, columns, [&](int row, int column, Float4 sums) {
      const float values[] = {sums.x, sums.y, sums.z, sums.w};
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (column + i < columns) out[row * width + column + i] = values[i] * scales[row];
      }
    });
  }

 private:
  template <class Visit>
  VARVE_DEVICE void for_own_sums(int rows, int columns, Visit visit) const {
    VARVE_UNROLL
    for (int n = 0; n < kInputFragments; ++n) {
      const float *upper = sums_[0][n].v, *lower = sums_[1][n].v;
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int j = i % 2 + i / 2 * 4;
        const int row = n * kFragment + accumulator_column(j), column = source_row(accumulator_row(j));
        if (row < rows && column < columns) visit(row, column, Float4{upper[j], upper[j + 2], lower[j], lower[j + 2]});
      }
    }
  }

  Accumulator sums_[2][kInputFragments] = {};
};

/// A warp's steps. Each fragment is loaded well before it is multiplied, also across steps and panels, and a step has
/// no branch, so that decoding fills the gaps between matrix instructions.
template <class Reader>
class Pipeline {
 public:
  VARVE_DEVICE Pipeline(InputFeed& inputs, WeightFeed<Reader>& weights, MatmulShared& shared)
      : inputs_(inputs),
        weights_(weights),
        codebook_(shared.codebook),
        decoded_(shared.weights[warp_index()]),
        own_row_(decoded_[fragment_row(lane_index()) / 8].rows[fragment_row(lane_index()) % 8]) {
    InputFeed::await_first();
    store_weights(weights_.take(codebook_));
    load_weights(0);
    VARVE_UNROLL
    for (int i = 0; i < kAhead; ++i) ahead_[i] = load_input(i, 0);
  }

  /// Through a panel, for the first `kFragments` of the input rows.
  template <int kFragments>
  VARVE_DEVICE void steps(const GroupCursor& groups, StripSums& sums) {
    VARVE_NO_UNROLL
    for (int group = groups.first; group < groups.end; ++group) step<kFragments>(sums);
  }

 private:
  static constexpr int kAhead = sizeof(FragmentB) > 16 ? 1 : 2;  // RDNA3's take twice the registers

  template <int kFragments>
  VARVE_DEVICE void step(StripSums& sums) {
    constexpr int kTurns = 2 * kFragments;  // the first 16 columns for each fragment, and then the others
    // The next step's first half takes the place of this one's, once that has had its turns.
    constexpr int kReloadTurn = kTurns - kAhead - 1 > kFragments ? kTurns - kAhead - 1 : kFragments;
    weights_.prefetch();
    load_weights(1);
    const HalfGroup next = weights_.take(codebook_);
    VARVE_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      if (turn == kReloadTurn - 1) store_weights(next);
      if (turn == kReloadTurn) load_weights(0);
      if (turn == kTurns - kAhead) inputs_.next_stage();
      const FragmentB input = ahead_[turn % kAhead];
      const int later = (turn + kAhead) % kTurns;
      ahead_[turn % kAhead] = load_input(later % kFragments, later / kFragments);
      sums.add(turn % kFragments, fragments_[turn / kFragments], input);
    }
  }

  VARVE_DEVICE FragmentB load_input(int fragment, int half) const {
    return load_b(&inputs_.stage()[fragment * kFragment][half * kFragment], kStride);
  }

  VARVE_DEVICE void load_weights(int half) {
    VARVE_UNROLL
    for (int i = 0; i < 2; ++i) {
      fragments_[half][i] = load_parted_a(&decoded_[2 * i].rows[0][half * kFragment], kStride, kGap);
    }
  }

  VARVE_DEVICE void store_weights(const HalfGroup& group) {
    warp_barrier();
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint32_t* pairs = group.pairs + 4 * i;
      reinterpret_cast<Words4*>(own_row_)[i] = {pairs[0], pairs[1], pairs[2], pairs[3]};
    }
    warp_barrier();
  }

  InputFeed& inputs_;
  WeightFeed<Reader>& weights_;
  const uint32_t* codebook_;
  MatmulShared::EightRows* decoded_;
  Half* own_row_;
  FragmentA fragments_[2][2];  // by half of the group, and half of the strip
  FragmentB ahead_[kAhead];
};

template <class Reader>
VARVE_DEVICE void matmul(const MatmulArgs& args) {
  MatmulShared& shared = *shared_memory<MatmulShared>();
  release_next();
  fetch_codebook(args.codebook, shared.codebook, kMatmulThreads);
  commit_copies();
  await_previous();

  const int first_row = block_y() * args.block_rows;
  const RowRun run =
      args.runs ? args.runs[block_y()] : RowRun{nullptr, first_row, minimum(args.block_rows, args.rows - first_row)};
  WeightFeed<Reader> weights(args, Strip(args, 0).tile(args, run), lane_index() % kTileRows);
  InputFeed inputs(args, run, shared);
  Pipeline<Reader> pipeline(inputs, weights, shared);

  int strips = 0;
  for (int i = 0; i < args.count; ++i) strips += ceil_div(args.parts[i].matrix.rows, kStripRows);
  const int panels = minimum(args.panels, ceil_div(strips, kPanelStrips) - block_x() * args.panels);
  const GroupCursor groups(args);
  VARVE_NO_UNROLL
  for (int panel = 0; panel < panels; ++panel) {
    if (panel + 1 < panels) weights.go_on_with(Strip(args, panel + 1).tile(args, run));
    const Strip strip(args, panel);
    if (strip.part == nullptr) {
      for (int group = groups.first; group < groups.end; ++group) inputs.next_stage();
      break;
    }
    StripSums sums;
    if (inputs.tall()) {
      pipeline.template steps<kInputFragments>(groups, sums);
    } else if (run.count > kMatmulRows / 4) {
      pipeline.template steps<kInputFragments / 2>(groups, sums);
    } else {
      pipeline.template steps<kInputFragments / 4>(groups, sums);
    }
    sums.store(args, strip, run, shared.scales);
  }
  InputFeed::finish();
}

}  // namespace

#define VARVE_MATMUL(name, ...) \
  VARVE_KERNEL(matmul_##name, kMatmul##name) { matmul<readers::name>(args); }
VARVE_FORMATS(VARVE_MATMUL)

}  // namespace varve::gpu
