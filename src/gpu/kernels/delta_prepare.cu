#include "gpu/kernels/delta_parts.h"

namespace varve::gpu {
namespace {

constexpr int kRows = kDeltaChunkRows;
constexpr int kThreads = kDeltaPrepare.threads;
constexpr int kWarpRows = 2 * kRows / (kThreads / kWarpLanes);

VARVE_DEVICE int segment_of_chunk(const Batch& batch, int chunk) {
  int low = 0;
  for (int high = batch.segment_count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (delta_first_chunk(batch.segments[middle].first_row, middle) <= chunk) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

/// A warp's product of one part with the keys.
VARVE_DEVICE void multiply_by_keys(int part, DeltaPrepareShared& shared) {
  Accumulator sum{};
  VARVE_UNROLL
  for (int k = 0; k < kDeltaHeadSize; k += 16) {
    multiply_add(sum, load_a(shared.keys.parts[part][0] + k, kDeltaKeyStride),
                 load_b(shared.keys.parts[kKeyPart][0] + k, kDeltaKeyStride));
  }
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) shared.with_keys[part][accumulator_row(j)][accumulator_column(j)] = sum.v[j];
}

/// One thread makes column j of a head's tiles, by forward substitution.
VARVE_DEVICE void solve_column(const DeltaPrepareShared& shared, const float* decay, const float* beta, int j,
                               DeltaHeadTiles& tiles) {
  float inverse[kRows];
  float lead = 1;
  float since = 0;  // D[t][j]
  VARVE_UNROLL
  for (int t = 0; t < kRows; ++t) {
    float sum = t == j ? 1.0f : 0.0f;
    VARVE_UNROLL
    for (int i = 0; i < t; ++i) sum -= shared.with_keys[kKeyPart][t][i] * inverse[i];
    inverse[t] = beta[t] * sum;
    since = t == j ? 1.0f : since * decay[t];
    if (t <= j) lead *= decay[t];
    tiles.solve[t][j].bits = float_to_half(since * inverse[t]);
    tiles.mix[t][j].bits = float_to_half(since * shared.with_keys[kQueryPart][t][j]);
  }
  tiles.lead[j] = lead;
  tiles.tail[j] = since;
}

}  // namespace

VARVE_KERNEL(delta_prepare, kDeltaPrepare) {
  release_next();
  const DeltaNet& op = args.op;
  const size_t chunk = block_x();
  const int key_head = block_y();
  const int part = warp_index() % 2;
  const int channel = delta_channel(op, part, key_head);
  const DepthwiseConvolution convolve(op.convolution, channel);
  await_previous();

  const int index = segment_of_chunk(op.batch, block_x());
  const DeltaSegment segment(op, index);
  const int first = (block_x() - delta_first_chunk(segment.first_row(), index)) * kRows;
  if (first >= segment.rows()) return;

  DeltaPrepareShared& shared = *shared_memory<DeltaPrepareShared>();
  const int own_first = warp_index() / 2 * kWarpRows;
  Float4 window[kDeltaHistoryRows + kWarpRows];
  segment.load_window<kWarpRows>(first + own_first, channel, window);
  VARVE_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int row = own_first + i;
    const Float4 unit = unit_length(silu(convolve(window + i)));
    const Float4 kept = first + row < segment.rows() ? unit : Float4{};
    store4(shared.keys.parts[part][row] + 4 * lane_index(), kept);
    store4(args.keys[chunk * op.key_heads + key_head].parts[part][row] + 4 * lane_index(), kept);
  }
  block_barrier();
  if (warp_index() < 2) multiply_by_keys(part, shared);

  // Sixteen threads to each value head that uses these keys. Tokens past the end neither decay S nor add to it.
  const int j = thread_index() % kRows;
  for (int first_head = key_head; first_head < op.value_heads; first_head += kThreads / kRows * op.key_heads) {
    const int head = first_head + thread_index() / kRows * op.key_heads;
    const bool real = head < op.value_heads && first + j < segment.rows();
    shared.decay[thread_index()] = real ? DeltaDecay(op, head)(op.alpha[segment.index(first + j, head)]) : 1.0f;
    shared.beta[thread_index()] = real ? sigmoid(op.beta[segment.index(first + j, head)]) : 0.0f;
    block_barrier();
    if (head < op.value_heads) {
      solve_column(shared, shared.decay + thread_index() - j, shared.beta + thread_index() - j, j,
                   args.heads[chunk * op.value_heads + head]);
    }
    warp_barrier();
  }
}

}  // namespace varve::gpu
