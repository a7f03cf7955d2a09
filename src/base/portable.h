#pragma once

// For the few headers that are compiled both for the host and for GPUs. They include nothing but this.

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): device builds have no C++ library
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#if defined(__CUDACC__)
#define VARVE_INLINE __host__ __device__ __forceinline__
#define VARVE_UNROLL _Pragma("unroll")
#elif defined(__HIP__)
#define VARVE_INLINE __attribute__((host, device, always_inline)) inline
#define VARVE_UNROLL _Pragma("unroll")
#else
#define VARVE_INLINE inline
#define VARVE_UNROLL
#endif

namespace varve {

template <class T>
VARVE_INLINE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
VARVE_INLINE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The bits of an IEEE half.
struct Half {
  uint16_t bits;
};

}  // namespace varve
