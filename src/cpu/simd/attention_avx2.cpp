#include <immintrin.h>

#include "cpu/simd/attention_loops.h"

namespace varve::cpu {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;

  static Floats widen(const Half* x) { return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x))); }
  static Floats widen(const int8_t* x) { return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(x))); }
  static void narrow(Floats x, Half* to) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  static float total(Floats x) {
    const __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
  }
};

}  // namespace

constinit const AttentionKernels kAvx2Attention = AttentionLoops<Avx2>::build();

}  // namespace varve::cpu
