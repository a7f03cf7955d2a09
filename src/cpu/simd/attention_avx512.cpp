#include <immintrin.h>

#include "cpu/simd/attention_loops.h"

namespace varve::cpu {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;

  static Floats widen(const Half* x) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(x)));
  }
  static Floats widen(const int8_t* x) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x))));
  }
  static void narrow(Floats x, Half* to) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  static float total(Floats x) { return _mm512_reduce_add_ps(x); }
};

}  // namespace

constinit const AttentionKernels kAvx512Attention = AttentionLoops<Avx512>::build();

}  // namespace varve::cpu
