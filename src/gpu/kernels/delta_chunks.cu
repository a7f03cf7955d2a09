// A block owns a value head. One team of warps carries the state, sixteen columns to a warp, while another does the
// rest. Everything is held transposed, with columns as the rows of a tile, so that one product's result is the next
// one's left operand without leaving registers.

#include "gpu/kernels/delta_parts.h"

namespace varve::gpu {
namespace {

constexpr int kRows = kDeltaChunkRows;
constexpr int kThreads = kDeltaChunks.threads;
constexpr int kTeamThreads = kThreads / 2, kTeamWarps = kTeamThreads / kWarpLanes;
constexpr int kWarpRows = kRows / kTeamWarps;
constexpr int kPrefetchedChunks = 5;
constexpr int kKeyTiles = kDeltaHeadSize / 16;

using Rows = float[kRows][kDeltaValueStride];

class StateColumns {
 public:
  VARVE_DEVICE explicit StateColumns(const float* matrix) {
    VARVE_UNROLL
    for (int i = 0; i < kKeyTiles; ++i) {
      VARVE_UNROLL
      for (int j = 0; j < 8; ++j) tiles_[i].v[j] = matrix[offset(i, j)];
    }
  }

  VARVE_DEVICE void store(float* matrix) const {
    VARVE_UNROLL
    for (int i = 0; i < kKeyTiles; ++i) {
      VARVE_UNROLL
      for (int j = 0; j < 8; ++j) matrix[offset(i, j)] = tiles_[i].v[j];
    }
  }

  /// The three equations in delta_net.h.
  VARVE_DEVICE void advance(const DeltaKeyTiles& keys, const DeltaHeadTiles& head, const Rows& values, Rows& outputs) {
    Accumulator surprise{};
    Accumulator out{};
    VARVE_UNROLL
    for (int i = 0; i < kKeyTiles; ++i) {
      const FragmentA state = to_fragment_a(tiles_[i]);
      multiply_add(surprise, state, load_b(keys.parts[kKeyPart][0] + 16 * i, kDeltaKeyStride));
      multiply_add(out, state, load_b(keys.parts[kQueryPart][0] + 16 * i, kDeltaKeyStride));
    }
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const int token = accumulator_column(j);
      surprise.v[j] = values[token][column(j)] - head.lead[token] * surprise.v[j];
      out.v[j] *= head.lead[token];
    }

    Accumulator delta{};
    multiply_add(delta, to_fragment_a(surprise), load_b(head.solve[0], kDeltaSquareStride));
    multiply_add(out, to_fragment_a(delta), load_b(head.mix[0], kDeltaSquareStride));

    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) delta.v[j] *= head.tail[accumulator_column(j)];
    const FragmentA lasting = to_fragment_a(delta);
    const float decay = head.lead[kRows - 1];
    VARVE_UNROLL
    for (int i = 0; i < kKeyTiles; ++i) {
      VARVE_UNROLL
      for (int j = 0; j < 8; ++j) tiles_[i].v[j] *= decay;
      multiply_add(tiles_[i], lasting, load_b_transposed(keys.parts[kKeyPart][0] + 16 * i, kDeltaKeyStride));
    }
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) outputs[accumulator_column(j)][column(j)] = out.v[j];
  }

 private:
  VARVE_DEVICE static int column(int j) { return 16 * warp_index() + accumulator_row(j); }
  VARVE_DEVICE static int offset(int i, int j) { return (16 * i + accumulator_column(j)) * kDeltaHeadSize + column(j); }

  Accumulator tiles_[kKeyTiles];
};

template <class T>
VARVE_DEVICE void copy_tiles(T& shared, const T& global) {
  constexpr int kPieces = sizeof(T) / sizeof(Words4);
  VARVE_UNROLL
  for (int first = 0; first < kPieces; first += kTeamThreads) {
    const int i = first + thread_index() % kTeamThreads;
    if (i < kPieces)
      copy_async_16(reinterpret_cast<Words4*>(&shared) + i, reinterpret_cast<const Words4*>(&global) + i);
  }
}

VARVE_DEVICE void carry_state(const DeltaSegment& segment, int head, int chunks, DeltaChunksShared& shared) {
  StateColumns state(segment.matrix_before(head));
  for (int chunk = 0; chunk < chunks; ++chunk) {
    scattered_barrier(kThreads);
    state.advance(shared.keys[chunk % kDeltaStages], shared.heads[chunk % kDeltaStages], shared.values[chunk % 2],
                  shared.outputs[chunk % 2]);
  }
  scattered_barrier(kThreads);
  state.store(segment.matrix_after(head));
}

/// While the other team has a chunk, this one makes the next chunk's values and finishes the last one's rows. A warp
/// has a few rows of each, and issues their loads a round ahead.
VARVE_DEVICE void tend_rows(const DeltaChunkArgs& args, const DeltaSegment& segment, int head, int chunks,
                            DeltaChunksShared& shared) {
  const DeltaNet& op = args.op;
  const int channel = delta_channel(op, kValuePart, head);
  const DepthwiseConvolution convolve(op.convolution, channel);
  const DeltaOutput output(op);
  const size_t first_chunk = delta_first_chunk(segment.first_row(), block_y());
  const int key_head = head % op.key_heads;
  const int own_first = warp_index() % kTeamWarps * kWarpRows;
  const int column = 4 * lane_index();
  Float4 window[kDeltaHistoryRows + kWarpRows];
  Float4 gates[kWarpRows];

  const auto fetch_tiles = [&](int chunk) {
    if (chunk < chunks) {
      copy_tiles(shared.keys[chunk % kDeltaStages], args.keys[(first_chunk + chunk) * op.key_heads + key_head]);
      copy_tiles(shared.heads[chunk % kDeltaStages], args.heads[(first_chunk + chunk) * op.value_heads + head]);
    }
    commit_copies();
  };
  const auto make_values = [&](int chunk) {
    VARVE_UNROLL
    for (int i = 0; i < kWarpRows; ++i) {
      store4(shared.values[chunk % 2][own_first + i] + column, silu(convolve(window + i)));
    }
    segment.load_window<kWarpRows>((chunk + 1) * kRows + own_first, channel, window);
  };
  const auto fetch_gates = [&](int chunk) {
    VARVE_UNROLL
    for (int i = 0; i < kWarpRows; ++i) {
      gates[i] = output.load_gate(segment.index(minimum(chunk * kRows + own_first + i, segment.rows() - 1), head));
    }
  };
  const auto finish_rows = [&](int chunk) {
    Float4 gated[kWarpRows];
    VARVE_UNROLL
    for (int i = 0; i < kWarpRows; ++i)
      gated[i] = output(load4(shared.outputs[chunk % 2][own_first + i] + column), gates[i]);
    VARVE_UNROLL
    for (int i = 0; i < kWarpRows; ++i) {
      const int token = chunk * kRows + own_first + i;
      if (token < segment.rows()) output.store(segment.index(token, head), gated[i]);
    }
  };

  const auto prefetch_rows = [&](int chunk) {
    const int token = chunk * kRows + own_first + lane_index() / 2;
    if (lane_index() >= 2 * kWarpRows || token >= segment.rows()) return;
    const float* values = segment.input(token) + channel - column;
    prefetch_to_cache(lane_index() % 2 == 0 ? values : op.z + segment.index(token, head) * kDeltaHeadSize,
                      sizeof(float) * kDeltaHeadSize);
  };

  for (int chunk = 0; chunk < kDeltaStages - 1; ++chunk) fetch_tiles(chunk);
  segment.load_window<kWarpRows>(own_first, channel, window);
  make_values(0);
  for (int chunk = 0; chunk <= chunks; ++chunk) {
    wait_copies<kDeltaStages - 2>();
    scattered_barrier(kThreads);
    fetch_tiles(chunk + kDeltaStages - 1);
    if (chunk > 0) finish_rows(chunk - 1);
    if (chunk == chunks) break;
    fetch_gates(chunk);
    make_values(chunk + 1);
    prefetch_rows(chunk + kPrefetchedChunks);
  }
}

}  // namespace

VARVE_KERNEL(delta_chunks, kDeltaChunks) {
  release_next();
  await_previous();
  const DeltaNet& op = args.op;
  const DeltaSegment segment(op, block_y());
  const int head = block_x(), chunks = ceil_div(segment.rows(), kDeltaChunkRows);
  DeltaChunksShared& shared = *shared_memory<DeltaChunksShared>();
  segment.save_history(
      head, [&](int token, int part) { return load4(segment.input(token) + delta_channel(op, part, head)); });
  if (uniform_warp() < kTeamWarps) return carry_state(segment, head, chunks, shared);
  tend_rows(args, segment, head, chunks, shared);
}

}  // namespace varve::gpu
