#pragma once

// Small kernels that show what the primitives and the drivers do.

#include "gpu/kernel.h"

namespace varve::gpu {

inline constexpr int kProbeThreads = 64;

struct LaneReport {
  int32_t from_lane_five, from_opposite, sum_of_eight, warp_total, warp_highest, arrival;
  uint32_t multiples_of_three;
  float highest_of_four;
};
struct ProbeLanesArgs {
  const int32_t* values;  // one for each thread
  int32_t* counter;
  LaneReport* reports;
};
inline constexpr Kernel<ProbeLanesArgs> kProbeLanes{"probe_lanes", kProbeThreads};

struct ScalarCase {
  float x;
  uint32_t a, b, c;
};
struct ScalarReport {
  float exponential, log_one_plus, inverse_root, sigmoid, silu, low_half, high_half;
  int32_t rounded, dot, ones, first_one;
  uint32_t permuted, selected, upper, packed, half, fma, sum, product;
};
struct ProbeScalarsArgs {
  ScalarCase cases[32];
  ScalarReport* reports;
};
inline constexpr Kernel<ProbeScalarsArgs> kProbeScalars{"probe_scalars", 32};

/// out = 1 + a * b^T, from tiles in either order, and chained = out * b^T.
struct ProbeProductArgs {
  const float* a;
  const float* b;
  int32_t a_transposed, b_transposed;
  float* out;
  float* chained;
};
inline constexpr Kernel<ProbeProductArgs> kProbeProduct{"probe_product", 32};
inline constexpr int kProbeStride = 24;
inline constexpr int kProbeProductBytes = 2 * 16 * kProbeStride * sizeof(Half);

enum class Mistake : int32_t {
  kNone,
  kNoWaitForCopies,
  kNoBarrier,
  kNoAwait,
  kHalfAWarp,
  kSharedOverrun,
  kMisalignedCopy,
};

/// Each block reverses its run of 16-byte pieces through shared memory, with zeros for those from `valid` on.
struct ProbeReverseArgs {
  const int32_t* input;
  int32_t valid;
  Mistake mistake;
  int32_t* out;
};
inline constexpr Kernel<ProbeReverseArgs> kProbeReverse{"probe_reverse", kProbeThreads};
inline constexpr int kProbeReverseBytes = kProbeThreads * 16;

/// *value = *value * 10 + digit.
struct ProbeAppendArgs {
  int32_t* value;
  int32_t digit;
};
inline constexpr Kernel<ProbeAppendArgs> kProbeAppend{"probe_append", 32};

/// Each round, the card posts `question` and waits for the host to answer with four numbers, which it adds to `total`.
struct alignas(16) ProbeMailbox {
  float answer[4];
  uint32_t question;
  uint32_t answered;
  float total;
};
struct ProbeHandshakeArgs {
  ProbeMailbox* mailbox;
  uint32_t rounds;
};
inline constexpr Kernel<ProbeHandshakeArgs> kProbeHandshake{"probe_handshake", kProbeThreads};

}  // namespace varve::gpu
