#include "cpu/simd/attention_loops.h"

namespace varve::cpu {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;

  static Floats widen(const Half* x) { return Floats{to_float(x[0]), to_float(x[1]), to_float(x[2]), to_float(x[3])}; }
  static Floats widen(const int8_t* x) {
    Floats wide = {};
    for (int i = 0; i < 4; ++i) wide[i] = x[i];
    return wide;
  }
  static void narrow(Floats x, Half* to) {
    for (int i = 0; i < 4; ++i) to[i] = to_half(x[i]);
  }
  static float total(Floats x) { return (x[0] + x[2]) + (x[1] + x[3]); }
};

}  // namespace

constinit const AttentionKernels kPortableAttention = AttentionLoops<Portable>::build();

}  // namespace varve::cpu
