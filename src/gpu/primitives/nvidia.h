#pragma once

// gpu/primitives.h for nvcc, from sm_75. Only that header includes this.

#include "gpu/primitives/butterfly.h"

#define VARVE_ENTRY(id, kernel)                                                        \
  extern "C" __global__ void __launch_bounds__(kernel.threads, kernel.blocks_per_unit) \
      varve_##id(const __grid_constant__ KernelParameter<id##_arguments> parameter)

namespace varve::gpu {
namespace detail {

inline constexpr uint32_t kAllLanes = 0xffffffff;

VARVE_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

}  // namespace detail

VARVE_DEVICE int thread_index() { return threadIdx.x; }
VARVE_DEVICE int lane_index() { return threadIdx.x % kWarpLanes; }
VARVE_DEVICE int warp_index() { return threadIdx.x / kWarpLanes; }
VARVE_DEVICE int block_threads() { return blockDim.x; }
VARVE_DEVICE int block_x() { return blockIdx.x; }
VARVE_DEVICE int block_y() { return blockIdx.y; }
VARVE_DEVICE int block_z() { return blockIdx.z; }
VARVE_DEVICE int grid_x() { return gridDim.x; }
VARVE_DEVICE int grid_y() { return gridDim.y; }

template <class T>
VARVE_DEVICE T* shared_memory() {
  extern __shared__ __align__(128) uint8_t shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
}

VARVE_DEVICE uint32_t in_register(uint32_t constant) { return constant + threadIdx.z; }

VARVE_DEVICE void block_barrier() { __syncthreads(); }
VARVE_DEVICE void scattered_barrier(int threads) { asm volatile("barrier.sync 1, %0;" ::"r"(threads) : "memory"); }
VARVE_DEVICE void warp_barrier() { __syncwarp(); }
VARVE_DEVICE void device_fence() { __threadfence(); }
VARVE_DEVICE int32_t atomic_add(int32_t* address, int32_t value) { return atomicAdd(address, value); }
VARVE_DEVICE uint64_t atomic_add(uint64_t* address, uint64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
}
VARVE_DEVICE void atomic_max(uint64_t* address, uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
}

VARVE_DEVICE void await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

VARVE_DEVICE void leave_without_waiting() {}

VARVE_DEVICE void release_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class T>
VARVE_DEVICE T shuffle(T value, int lane) {
  return __shfl_sync(detail::kAllLanes, value, lane);
}
template <class T>
VARVE_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(detail::kAllLanes, value, mask);
}
VARVE_DEVICE uint32_t ballot(bool vote) { return __ballot_sync(detail::kAllLanes, vote); }

#if __CUDA_ARCH__ >= 800
template <>
VARVE_DEVICE int32_t lanes_sum<kWarpLanes>(int32_t value) {
  return __reduce_add_sync(detail::kAllLanes, value);
}
template <>
VARVE_DEVICE int32_t lanes_max<kWarpLanes>(int32_t value) {
  return __reduce_max_sync(detail::kAllLanes, value);
}
template <>
VARVE_DEVICE uint32_t lanes_max<kWarpLanes>(uint32_t value) {
  return __reduce_max_sync(detail::kAllLanes, value);
}
#endif

VARVE_DEVICE int popcount(uint32_t bits) { return __popc(bits); }
VARVE_DEVICE int first_set_bit(uint32_t bits) { return __ffs(bits) - 1; }
VARVE_DEVICE uint32_t upper_half(uint32_t bits) { return __dp2a_lo(bits, 0x100u, 0u); }
VARVE_DEVICE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
  return __dp4a(static_cast<int32_t>(a), static_cast<int32_t>(b), sum);
}
VARVE_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(nibbles));
  return bytes;
}
VARVE_DEVICE uint32_t select_bytes(uint32_t tops, uint32_t set, uint32_t clear) {
  uint32_t bytes;
  asm("{.reg .b32 mask; prmt.b32 mask, %1, 0, 0xba98; lop3.b32 %0, mask, %2, %3, 0xca;}"
      : "=r"(bytes)
      : "r"(tops), "r"(set), "r"(clear));
  return bytes;
}

VARVE_DEVICE float half_to_float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

VARVE_DEVICE Float2 unpack_halves(uint32_t pair) {
  Float2 values;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(values.x), "=f"(values.y)
      : "r"(pair));
  return values;
}

VARVE_DEVICE uint16_t float_to_half(float value) {
  uint16_t bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.satfinite.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(fminf(fmaxf(value, -65504.0f), 65504.0f)));
#endif
  return bits;
}

VARVE_DEVICE uint32_t pack_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return float_to_half(low) | uint32_t{float_to_half(high)} << 16;
#endif
}

VARVE_DEVICE uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}
VARVE_DEVICE uint32_t halves_add(uint32_t a, uint32_t b) {
  uint32_t pair;
  asm("add.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}
VARVE_DEVICE uint32_t halves_mul(uint32_t a, uint32_t b) {
  uint32_t pair;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}

VARVE_DEVICE float exponential(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
  return power;
}
VARVE_DEVICE float reciprocal(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}
VARVE_DEVICE float logarithm(float x) { return logf(x); }
VARVE_DEVICE float square_root(float x) { return sqrtf(x); }
VARVE_DEVICE float inverse_square_root(float x) { return rsqrtf(x); }
VARVE_DEVICE float absolute(float x) { return fabsf(x); }
VARVE_DEVICE int32_t round_to_int(float x) { return __float2int_rn(x); }
VARVE_DEVICE float minimum(float a, float b) { return fminf(a, b); }
VARVE_DEVICE float maximum(float a, float b) { return fmaxf(a, b); }

template <class T>
VARVE_DEVICE T* as_global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

// Volatile, and not ld.global.nc, so that a load placed before await_previous() stays there: ptxas moves that kind
// below.
#define VARVE_DEFINE_LOAD(name, instruction)                                                           \
  template <class T>                                                                                   \
  VARVE_DEVICE T name(const T* address) {                                                              \
    if constexpr (sizeof(T) == 16) {                                                                   \
      Words4 bits;                                                                                     \
      asm volatile(instruction ".v4.b32 {%0, %1, %2, %3}, [%4];"                                       \
                   : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)                            \
                   : "l"(address));                                                                    \
      return __builtin_bit_cast(T, bits);                                                              \
    } else if constexpr (sizeof(T) == 8) {                                                             \
      Words2 bits;                                                                                     \
      asm volatile(instruction ".v2.b32 {%0, %1}, [%2];" : "=r"(bits.x), "=r"(bits.y) : "l"(address)); \
      return __builtin_bit_cast(T, bits);                                                              \
    } else if constexpr (sizeof(T) == 4) {                                                             \
      uint32_t bits;                                                                                   \
      asm volatile(instruction ".b32 %0, [%1];" : "=r"(bits) : "l"(address));                          \
      return __builtin_bit_cast(T, bits);                                                              \
    } else if constexpr (sizeof(T) == 2) {                                                             \
      uint32_t bits;                                                                                   \
      asm volatile(instruction ".u16 %0, [%1];" : "=r"(bits) : "l"(address));                          \
      __builtin_assume(bits <= 0xffff);                                                                \
      return __builtin_bit_cast(T, static_cast<uint16_t>(bits));                                       \
    } else {                                                                                           \
      uint32_t bits;                                                                                   \
      asm volatile(instruction ".u8 %0, [%1];" : "=r"(bits) : "l"(address));                           \
      __builtin_assume(bits <= 0xff);                                                                  \
      return __builtin_bit_cast(T, static_cast<uint8_t>(bits));                                        \
    }                                                                                                  \
  }
VARVE_DEFINE_LOAD(load_constant, "ld.global")
VARVE_DEFINE_LOAD(load_once, "ld.global.cs")
VARVE_DEFINE_LOAD(load_fresh, "ld.relaxed.sys.global")
#undef VARVE_DEFINE_LOAD

VARVE_DEVICE void prefetch_to_cache([[maybe_unused]] const void* address, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

#if __CUDA_ARCH__ >= 800
VARVE_DEVICE void copy_async_16(void* shared, const void* global, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(detail::shared_address(shared)), "l"(global),
               "r"(valid ? 16 : 0)
               : "memory");
}
VARVE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
VARVE_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}
#else
VARVE_DEVICE void copy_async_16(void* shared, const void* global, bool valid) {
  *static_cast<Words4*>(shared) = valid ? *static_cast<const Words4*>(global) : Words4{};
}
VARVE_DEVICE void commit_copies() {}
template <int kPending>
VARVE_DEVICE void wait_copies() {}
#endif

#if __CUDA_ARCH__ >= 900 && !defined(VARVE_PORTABLE)
VARVE_DEVICE void prepare_runs(uint64_t* flags, int count) {
  if (lane_index() < count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(detail::shared_address(flags + lane_index()))
                 : "memory");
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  warp_barrier();
}

// On sm_120 a copy that might be to another block of a cluster becomes a call into the driver's code.
#if __CUDA_ARCH__ >= 1000
#define VARVE_BULK_COPY "cp.async.bulk.shared::cta.global"
#else
#define VARVE_BULK_COPY "cp.async.bulk.shared::cluster.global"
#endif

template <int kMostBytes>
VARVE_DEVICE void copy_run_async(void* shared, const void* global, int bytes, uint64_t* flag) {
  asm volatile(
      "{.reg .pred leader; .reg .b64 policy; elect.sync _|leader, 0xffffffff;"
      "createpolicy.fractional.L2::evict_first.b64 policy;"
      "@leader mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
      "@leader " VARVE_BULK_COPY
      ".mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], "
      "policy;}" ::"r"(detail::shared_address(shared)),
      "l"(global), "r"(bytes), "r"(detail::shared_address(flag))
      : "memory");
}

template <int kPending>
VARVE_DEVICE void await_run(uint64_t* flag, int nth) {
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}" ::"r"(
          detail::shared_address(flag)),
      "r"(nth & 1)
      : "memory");
  warp_barrier();
}
#else
VARVE_DEVICE void prepare_runs(uint64_t* /*flags*/, int /*count*/) {}
template <int kPending>
VARVE_DEVICE void await_run(uint64_t* /*flag*/, int /*nth*/) {
  wait_copies<kPending>();
  warp_barrier();
}

// With no hint to the cache: ptxas 13.0 can turn one on these copies into an illegal instruction.
template <int kMostBytes>
VARVE_DEVICE void copy_run_async(void* shared, const void* global, int bytes, uint64_t* /*flag*/) {
  const int own = 16 * lane_index();
  VARVE_UNROLL
  for (int offset = 0; offset < kMostBytes; offset += 16 * kWarpLanes) {
    if (own + offset >= bytes) continue;
    copy_async_16(static_cast<uint8_t*>(shared) + own + offset, static_cast<const uint8_t*>(global) + own + offset);
  }
}
#endif

VARVE_DEVICE uint32_t load_from_host(const uint32_t* flag) {
  uint32_t value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}
VARVE_DEVICE void store_to_host(uint32_t* flag, uint32_t value) {
  asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}
VARVE_DEVICE void hint_to_host(uint32_t* flag, uint32_t value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(flag), "r"(value));
}
VARVE_DEVICE void pause() { __nanosleep(20); }
VARVE_DEVICE uint64_t clock_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
  return time;
}

// The operands of mma.m16n8k16: four 8 x 8 quarters, in each of which lane l has row l / 4 and columns 2 (l % 4) and
// on.
struct FragmentA {
  uint32_t pairs[4];  // at (m, k) = (0, 0), (8, 0), (0, 8), (8, 8)
};
struct FragmentB {
  uint32_t pairs[4];  // at (n, k) = (0, 0), (0, 8), (8, 0), (8, 8)
};

namespace detail {

// The row that this lane names to ldmatrix, if the quarters in memory are taken downwards first, or across first.
VARVE_DEVICE const Half* row_downwards(const Half* tile, int stride) {
  return tile + lane_index() % 16 * stride + lane_index() / 16 * 8;
}
VARVE_DEVICE const Half* row_across(const Half* tile, int stride) {
  return tile + (lane_index() / 16 * 8 + lane_index() % 8) * stride + (lane_index() & 8);
}

template <class Fragment>
VARVE_DEVICE Fragment load_quarters(const Half* row) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.pairs[0]), "=r"(f.pairs[1]), "=r"(f.pairs[2]), "=r"(f.pairs[3])
               : "r"(shared_address(row))
               : "memory");
  return f;
}

template <class Fragment>
VARVE_DEVICE Fragment load_quarters_transposed(const Half* row) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.pairs[0]), "=r"(f.pairs[1]), "=r"(f.pairs[2]), "=r"(f.pairs[3])
               : "r"(shared_address(row))
               : "memory");
  return f;
}

/// Eight columns of a product: four sums, and two pairs of B.
VARVE_DEVICE void multiply_add_16x8(float* sum, const uint32_t* a, const uint32_t* b) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  VARVE_UNROLL
  for (int k = 0; k < 2; ++k) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
  }
#endif
}

}  // namespace detail

VARVE_DEVICE FragmentA load_a(const Half* tile, int stride) {
  return detail::load_quarters<FragmentA>(detail::row_downwards(tile, stride));
}
VARVE_DEVICE FragmentA load_parted_a(const Half* tile, int stride, int gap) {
  return load_a(tile + lane_index() / 8 % 2 * gap, stride);
}
VARVE_DEVICE FragmentA load_a_transposed(const Half* tile, int stride) {
  return detail::load_quarters_transposed<FragmentA>(detail::row_across(tile, stride));
}
VARVE_DEVICE FragmentB load_b(const Half* tile, int stride) {
  return detail::load_quarters<FragmentB>(detail::row_across(tile, stride));
}
VARVE_DEVICE FragmentB load_b_transposed(const Half* tile, int stride) {
  return detail::load_quarters_transposed<FragmentB>(detail::row_downwards(tile, stride));
}
VARVE_DEVICE void multiply_add(Accumulator& sum, const FragmentA& a, const FragmentB& b) {
  detail::multiply_add_16x8(sum.v, a.pairs, b.pairs);
  detail::multiply_add_16x8(sum.v + 4, a.pairs, b.pairs + 2);
}
VARVE_DEVICE FragmentA to_fragment_a(const Accumulator& sum) {
  const float* v = sum.v;
  return {{pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]), pack_halves(v[6], v[7])}};
}
VARVE_DEVICE int accumulator_row(int j) { return lane_index() / 4 + (j & 2) * 4; }
VARVE_DEVICE int accumulator_column(int j) { return lane_index() % 4 * 2 + (j & 1) + (j & 4) * 2; }
VARVE_DEVICE int accumulator_row_lanes() { return 4; }

}  // namespace varve::gpu
