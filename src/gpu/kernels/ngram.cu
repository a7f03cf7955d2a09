#include "gpu/kernels/convolution.h"
#include "gpu/kernels/ngram.h"

namespace varve::gpu {
namespace {

VARVE_DEVICE float signed_root(float a) {
  const float root = square_root(maximum(absolute(a), 1e-6f));
  return a > 0 ? root : a < 0 ? -root : a;
}

/// Four channels of n, for a token of a segment or, if negative, of the history before it.
VARVE_DEVICE Float4 normed_input(const NgramArgs& args, const Segment& segment, int token, int channel, Float4 norm) {
  const NgramMix& op = args.op;
  const int streams = op.residual.streams;
  const int width = op.residual.width;
  if (token < 0) {
    const auto* history = reinterpret_cast<const float*>(segment.state_in + op.state_offset);
    return load4(history + (op.history_rows() + token) * streams * width + channel);
  }
  const size_t row = segment.first_row + token;
  return load4(op.value + row * width + channel % width) * args.factors[row * streams + channel / width].normed * norm;
}

}  // namespace

VARVE_KERNEL(ngram_gates, kNgramGates) {
  constexpr int kThreads = kNgramGates.threads;
  release_next();
  await_previous();
  const NgramMix& op = args.op;
  const int width = op.residual.width;
  const size_t row = block_x();
  const int stream = block_y();
  const size_t index = row * op.residual.streams + stream;

  Float4 sums{};
  for (int column = 4 * thread_index(); column < width; column += 4 * kThreads) {
    const Float4 key = load4(op.key + index * width + column);
    const Float4 query = load4(op.residual.values + index * width + column);
    const Float4 value = load4(op.value + row * width + column);
    const Float4 norms = load4(op.key_norm + stream * width + column) * load4(op.query_norm + stream * width + column);
    sums = sums + Float4{dot(key, key), dot(query, query), dot(value, value), dot(key * query, norms)};
  }
  sums = {warp_sum(sums.x), warp_sum(sums.y), warp_sum(sums.z), warp_sum(sums.w)};
  if (lane_index() == 0) shared_memory<Float4>()[warp_index()] = sums;
  block_barrier();
  if (thread_index() != 0) return;

  for (int warp = 1; warp < kThreads / kWarpLanes; ++warp) sums = sums + shared_memory<Float4>()[warp];
  const auto [keys, queries, values, products] = sums;
  const auto inverse_rms = [&](float squares) { return inverse_square_root(squares / width + op.epsilon); };
  const float agreement = products * inverse_rms(keys) * inverse_rms(queries) * inverse_square_root(width);
  const float gate = sigmoid(signed_root(agreement));
  args.factors[index] = {gate, gate * inverse_rms(gate * gate * values)};
}

VARVE_KERNEL(ngram_add, kNgramAdd) {
  release_next();
  const NgramMix& op = args.op;
  const int width = op.residual.width;
  const int channels = op.residual.streams * width;
  const int channel = block_y() * kNgramBlockChannels + 4 * thread_index();
  if (channel >= channels) return await_previous();
  const DepthwiseConvolution convolve(op.convolution, channel);
  const Float4 norm = load_constant(reinterpret_cast<const Float4*>(op.convolution_norm + channel));
  await_previous();

  if (const int saved = block_x() - op.batch.rows; saved >= 0) {
    const Segment segment = op.batch.segments[saved / op.history_rows()];
    const int slot = saved % op.history_rows();
    store4(reinterpret_cast<float*>(segment.state_out + op.state_offset) + slot * channels + channel,
           normed_input(args, segment, segment.rows - op.history_rows() + slot, channel, norm));
    return;
  }

  const size_t row = block_x();
  const Segment segment = op.batch.segments[op.batch.segment_of_row[row]];
  const int token = block_x() - segment.first_row;
  Float4 inputs[kNgramTaps];
  VARVE_UNROLL
  for (int tap = 0; tap < kNgramTaps; ++tap) {
    inputs[tap] = normed_input(args, segment, token - (kNgramTaps - 1 - tap) * op.dilation, channel, norm);
  }
  const float gate = args.factors[row * op.residual.streams + channel / width].gate;
  float* residual = op.residual.values + row * channels + channel;
  store4(residual, load4(residual) + load4(op.value + row * width + channel % width) * gate + silu(convolve(inputs)));
}

}  // namespace varve::gpu
