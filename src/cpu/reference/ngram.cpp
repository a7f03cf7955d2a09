#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"

namespace varve::cpu {

using namespace reference;

namespace {

float signed_root(float a) { return a == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(a), 1e-6F)), a); }

/// Adds U_s to the residual and leaves n_s in `normed`.
void mix_stream(const NgramMix& op, int row, int stream, Values normed) {
  const int width = op.residual.width;
  const int index = row * op.residual.streams + stream;
  const Values residual = row_of(op.residual.values, index, width);

  std::vector<float> key(width);
  std::vector<float> query(width);
  rms_norm(row_of(op.key, index, width), row_of(op.key_norm, stream, width).data(), op.epsilon, key);
  rms_norm(residual, row_of(op.query_norm, stream, width).data(), op.epsilon, query);
  const float agreement = dot(key, query) / std::sqrt(static_cast<float>(width));

  std::vector<float> gated(width);
  add_scaled(gated, sigmoid(signed_root(agreement)), row_of(op.value, row, width));
  rms_norm(gated, row_of(op.convolution_norm, stream, width).data(), op.epsilon, normed);
  add_scaled(residual, 1, gated);
}

}  // namespace

void ReferenceDevice::ngram_mix(const NgramMix& op) {
  const int streams = op.residual.streams;
  const int channels = streams * op.residual.width;
  for (const Segment& segment : segments_of(op.batch)) {
    std::vector<float> normed = zeros(segment.rows, channels);
    for_each(segment.rows * streams, [&](int i) {
      mix_stream(op, segment.first_row + i / streams, i % streams, row_of(normed.data(), i, op.residual.width));
    });

    const History history(state_before(segment, op.state_offset), op.history_rows(), normed.data(), channels);
    history.save(segment.rows, state_after(segment, op.state_offset));
    for_each(segment.rows, [&](int token) {
      std::vector<float> convolved(channels);
      history.convolve(token, op.convolution, kNgramTaps, op.dilation, convolved);
      add_scaled(row_of(op.residual.values, segment.first_row + token, channels), 1, convolved);
    });
  }
}

}  // namespace varve::cpu
