#pragma once

// The steps of a DeltaNet around its recurrence. A warp works on one head of one row, four channels to a lane.

#include "gpu/kernels/convolution.h"
#include "gpu/kernels/delta_net.h"

namespace varve::gpu {

enum DeltaPart : int { kQueryPart, kKeyPart, kValuePart };

/// This lane's first channel of qkv, in the part that a value head reads.
VARVE_DEVICE int delta_channel(const DeltaNet& op, int part, int head) {
  return (part * op.key_heads + (part == kValuePart ? head : head % op.key_heads)) * kDeltaHeadSize + 4 * lane_index();
}

VARVE_DEVICE Float4 unit_length(Float4 head) { return head * inverse_square_root(warp_sum(dot(head, head)) + 1e-6f); }

/// One layer's view of a segment.
class DeltaSegment {
 public:
  VARVE_DEVICE DeltaSegment(const DeltaNet& op, int index)
      : op_(op),
        segment_(op.batch.segments[index]),
        history_end_(before() + op.state_bytes() / sizeof(float)),
        inputs_(op.qkv + static_cast<size_t>(first_row()) * op.channels()) {}

  VARVE_DEVICE int first_row() const { return segment_.first_row; }
  VARVE_DEVICE int rows() const { return segment_.rows; }
  VARVE_DEVICE bool settled() const { return segment_.settled; }
  /// Into the arrays that are [rows, value_heads].
  VARVE_DEVICE size_t index(int token, int head) const {
    return static_cast<size_t>(first_row() + token) * op_.value_heads + head;
  }

  VARVE_DEVICE const float* matrix_before(int head) const { return before() + head * kDeltaHeadSize * kDeltaHeadSize; }
  VARVE_DEVICE float* matrix_after(int head) const { return after() + head * kDeltaHeadSize * kDeltaHeadSize; }

  /// A row of qkv. Tokens -3 to -1 are the history.
  VARVE_DEVICE const float* input(int token) const {
    return as_global(token < 0 ? history_end_ : inputs_) + static_cast<int64_t>(token) * op_.channels();
  }

  /// What the convolution needs for kRows tokens from `first`. Past the segment's end, its last row repeats.
  template <int kRows>
  VARVE_DEVICE void load_window(int first, int channel, Float4* window) const {
    VARVE_UNROLL
    for (int i = 0; i < kDeltaHistoryRows + kRows; ++i) {
      window[i] = load4(input(minimum(first - kDeltaHistoryRows + i, rows() - 1)) + channel);
    }
  }

  /// A block saves its head's share of the new history, given `read(token, part)`.
  template <class Read>
  VARVE_DEVICE void save_history(int head, Read read) const {
    const int slot = warp_index();
    if (slot >= kDeltaHistoryRows) return;
    float* row = after() + op_.matrix_floats() + slot * op_.channels();
    for (int part = head < op_.key_heads ? kQueryPart : kValuePart; part <= kValuePart; ++part) {
      store4(row + delta_channel(op_, part, head), read(rows() - kDeltaHistoryRows + slot, part));
    }
  }

 private:
  VARVE_DEVICE const float* before() const {
    return reinterpret_cast<const float*>(as_global(segment_.state_in) + op_.state_offset);
  }
  VARVE_DEVICE float* after() const {
    return reinterpret_cast<float*>(as_global(segment_.state_out) + op_.state_offset);
  }

  const DeltaNet& op_;
  const Segment segment_;
  const float* history_end_;
  const float* inputs_;
};

/// A head's factor on S, from a token's alpha.
class DeltaDecay {
 public:
  VARVE_DEVICE DeltaDecay(const DeltaNet& op, int head)
      : rate_(load_constant(op.decay + head)), bias_(load_constant(op.alpha_bias + head)) {}

  VARVE_DEVICE float operator()(float alpha) const {
    const float x = alpha + bias_;
    const float softplus = maximum(x, 0.0f) + log_one_plus(exponential(-absolute(x)));
    return exponential(rate_ * softplus);
  }

 private:
  float rate_;
  float bias_;
};

/// The norm and the gate.
class DeltaOutput {
 public:
  VARVE_DEVICE explicit DeltaOutput(const DeltaNet& op)
      : op_(op), norm_(load_constant(reinterpret_cast<const Float4*>(op.norm) + lane_index())) {}

  VARVE_DEVICE Float4 load_gate(size_t index) const { return load4(op_.z + index * kDeltaHeadSize + 4 * lane_index()); }

  /// `product` is q S for a q of unit length, which still lacks its factor of 1 / sqrt(128).
  VARVE_DEVICE Float4 operator()(Float4 product, Float4 z) const {
    const Float4 scaled = product * 0.0883883476f;
    const float inverse_rms = inverse_square_root(warp_sum(dot(scaled, scaled)) / kDeltaHeadSize + op_.epsilon);
    const Float4 gated = scaled * inverse_rms * norm_ * sigmoid(z);
    return op_.gate == DeltaGate::kSilu ? gated * z : gated;
  }

  VARVE_DEVICE void store(size_t index, Float4 value) const {
    store4(op_.out + index * kDeltaHeadSize + 4 * lane_index(), value);
  }

 private:
  const DeltaNet& op_;
  Float4 norm_;
};

}  // namespace varve::gpu
