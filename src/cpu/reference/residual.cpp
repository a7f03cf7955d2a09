#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"

namespace varve::cpu {

using namespace reference;

namespace {

/// Adds a block's output to one stream of one row, and returns that stream.
ConstValues write_stream(const Residual& residual, const BlockOutput& output, int row, int stream) {
  const int index = row * residual.streams + stream;
  const Values values = row_of(residual.values, index, residual.width);
  if (output.values != nullptr) {
    const float weight = output.stream_weights != nullptr ? output.stream_weights[index] : 1;
    add_scaled(values, weight, row_of(output.values, row, residual.width));
  }
  return values;
}

}  // namespace

void ReferenceDevice::residual_write(const ResidualWrite& op) {
  for_each(op.residual.rows, [&](int row) {
    for (int stream = 0; stream < op.residual.streams; ++stream) write_stream(op.residual, op.output, row, stream);
  });
}

void ReferenceDevice::norm_read(const NormRead& op) {
  for_each(op.residual.rows, [&](int row) {
    rms_norm(write_stream(op.residual, op.pending, row, 0), op.weight, op.epsilon,
             row_of(op.out, row, op.residual.width));
  });
}

void ReferenceDevice::hyper_read(const HyperRead& op) {
  const int rows = op.residual.rows;
  const int streams = op.residual.streams;
  const int width = op.residual.width;
  const HyperWeights& weights = op.weights;
  const float per_stream = 1 / static_cast<float>(streams);

  std::vector<float> normed = zeros(rows * streams, width);
  for_each(rows, [&](int row) {
    for (int stream = 0; stream < streams; ++stream) {
      rms_norm(write_stream(op.residual, op.pending, row, stream), row_of(weights.norm, stream, width).data(),
               op.epsilon, row_of(normed.data(), row * streams + stream, width));
    }
  });

  std::vector<float> hidden = zeros(rows, weights.down.rows);
  const bool injects = weights.inject.rows > 0;
  project({rows, normed.data(), injects ? 2 : 1, {{weights.down, hidden.data()}, {weights.inject, op.stream_weights}}});
  for (float& value : hidden) value = silu(value * per_stream);
  if (injects) {
    for (float& value : Values(op.stream_weights, rows * streams)) value = 2 * sigmoid(value * per_stream);
  }

  std::vector<float> gates = zeros(rows * streams, width);
  project({rows, hidden.data(), 1, {{weights.up, gates.data()}}});
  for_each(rows, [&](int row) {
    const Values out = row_of(op.out, row, width);
    std::ranges::fill(out, 0.0F);
    for (int stream = 0; stream < streams; ++stream) {
      const ConstValues gate = row_of(gates.data(), row * streams + stream, width);
      const ConstValues values = row_of(normed.data(), row * streams + stream, width);
      for (int i = 0; i < width; ++i) out[i] += sigmoid(gate[i]) * values[i];
    }
    scale(out, per_stream);
  });
}

}  // namespace varve::cpu
