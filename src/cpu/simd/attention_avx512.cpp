#include <immintrin.h>

#include "cpu/simd/attention_loops.h"

namespace varve::cpu {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;

  static Floats widen(const Half* x) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(x)));
  }
  static float total(Floats x) { return _mm512_reduce_add_ps(x); }
};

}  // namespace

constinit const AttentionKernels kAvx512Attention = AttentionLoops<Avx512>::build();

}  // namespace varve::cpu
