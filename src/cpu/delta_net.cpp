#include <array>
#include <cmath>

#include "cpu/cpu_device.h"
#include "cpu/reference/maths.h"
#include "cpu/rows.h"

namespace varve::cpu {
namespace {

using namespace reference;

constexpr int kSize = kDeltaHeadSize;
using Head = std::array<float, kSize>;

History history_of(const DeltaNet& op, const Segment& segment) {
  return {state_before(segment, op.state_offset) + op.matrix_floats(), kConvolutionTaps - 1,
          row_at(op.qkv, segment.first_row, op.channels()), op.channels()};
}

/// One value head through a whole segment. The heads that share a key head each convolve it, which costs far less than
/// their states do and saves a pass.
void run_head(const Kernels& kernels, const DeltaNet& op, const Segment& segment, int head) {
  const History qkv = history_of(op, segment);
  const float* state_in = row_at(state_before(segment, op.state_offset), head, kSize * kSize);
  float* state = row_at(state_after(segment, op.state_offset), head, kSize * kSize);

  for (int token = 0; token < segment.rows; ++token) {
    const auto convolved = [&](int part) {
      const float* inputs[kConvolutionTaps];
      for (int tap = 0; tap < kConvolutionTaps; ++tap)
        inputs[tap] = row_at(qkv[token - kConvolutionTaps + 1 + tap].data(), part, kSize);
      Head values;
      kernels.convolve(inputs, row_at(op.convolution, part, kSize * kConvolutionTaps), kSize, values.data());
      return values;
    };
    const auto sum_of_squares = [&](const Head& values) { return kernels.sum_of_squares(values.data(), kSize); };

    Head query = convolved(head % op.key_heads);
    Head key = convolved(op.key_heads + head % op.key_heads);
    const Head value = convolved(2 * op.key_heads + head);
    scale(query, 1 / std::sqrt((sum_of_squares(query) + 1e-6f) * kSize));
    scale(key, 1 / std::sqrt(sum_of_squares(key) + 1e-6f));

    const int index = (segment.first_row + token) * op.value_heads + head;
    const float decay = std::exp(op.decay[head] * softplus(op.alpha[index] + op.alpha_bias[head]));
    Head read;
    kernels.delta_step({query.data(), key.data(), value.data(), decay, sigmoid(op.beta[index]),
                        token == 0 ? state_in : state, state, read.data()});
    if (op.out == nullptr) continue;

    Head normed;
    kernels.multiply(1 / std::sqrt(sum_of_squares(read) / kSize + op.epsilon), read.data(), op.norm, kSize,
                     normed.data());
    const float* z = row_at(op.z, index, kSize);
    float* out = row_at(op.out, index, kSize);
    if (op.gate == DeltaGate::kSilu) {
      kernels.swiglu(z, normed.data(), kSize, out);
    } else {
      std::fill_n(out, kSize, 0.0f);
      kernels.add_gated(out, 1, z, normed.data(), kSize);
    }
  }
}

}  // namespace

void CpuDevice::delta_net(const DeltaNet& op) {
  clock_.count(op);
  const int segment_tasks = op.value_heads + 1;
  workers_.for_each(op.batch.segment_count * segment_tasks, [&](int task) {
    const Segment& segment = op.batch.segments[task / segment_tasks];
    if (segment.settled) return;
    const int head = task % segment_tasks;
    if (head < op.value_heads) {
      run_head(kernels_, op, segment, head);
    } else {
      history_of(op, segment).save(segment.rows, state_after(segment, op.state_offset) + op.matrix_floats());
    }
  });
}

}  // namespace varve::cpu
