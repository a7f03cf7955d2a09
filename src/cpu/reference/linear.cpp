#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"
#include "format/pack.h"

namespace varve::cpu {

using namespace reference;

void ReferenceDevice::project(const Project& op) {
  for (const Projection& part : std::span(op.parts, op.count)) {
    const Matrix& weights = part.weights;
    // A tile at a time: it is decoded once, and stays in the cache while the input goes by.
    for_each(weights.tiles(), [&](int tile) {
      const int first = tile * kTileRows;
      const int count = std::min(kTileRows, weights.rows - first);
      std::vector<float> decoded = zeros(count, weights.columns);
      for (int i = 0; i < count; ++i) decode_packed_row(weights, first + i, row_of(decoded.data(), i, weights.columns));

      for (int row = 0; row < op.rows; ++row) {
        const ConstValues input = row_of(op.input, row, weights.columns);
        const Values out = row_of(part.out, row, weights.rows);
        for (int i = 0; i < count; ++i) out[first + i] = dot(row_of(decoded.data(), i, weights.columns), input);
      }
    });
  }
}

void ReferenceDevice::swiglu(const SwiGlu& op) {
  for_each(op.rows, [&](int row) {
    const ConstValues gate = row_of(op.gate, row, op.width);
    const ConstValues up = row_of(op.up, row, op.width);
    const Values out = row_of(op.out, row, op.width);
    for (int i = 0; i < op.width; ++i) out[i] = silu(gate[i]) * up[i];
  });
}

void ReferenceDevice::copy_rows(const CopyRows& op) {
  for (int row = 0; row < op.rows; ++row) {
    const ConstValues input = row_of(op.input, op.indices != nullptr ? op.indices[row] : row, op.width);
    for (int i = 0; i < op.copies; ++i) std::ranges::copy(input, row_of(op.out, row * op.copies + i, op.width).begin());
  }
}

}  // namespace varve::cpu
