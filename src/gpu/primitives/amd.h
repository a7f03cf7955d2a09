#pragma once

// gpu/primitives.h for RDNA3 and RDNA4 in waves of 32, from clang's builtins alone. Only that header includes this.

#include "gpu/primitives/butterfly.h"

// The parameter is read where the runtime put it. Named, it would be copied to the stack for a pointer into it.
#define VARVE_ENTRY(id, kernel)                                                                                 \
  VARVE_DEVICE void id##_entry(const KernelParameter<id##_arguments>& parameter);                               \
  extern "C" __attribute__((                                                                                    \
      global, amdgpu_flat_work_group_size(kWarpLanes, kernel.threads),                                          \
      amdgpu_waves_per_eu(::varve::gpu::detail::waves_per_simd(kernel.threads * kernel.blocks_per_unit)))) void \
  varve_##id(const KernelParameter<id##_arguments>) {                                                           \
    id##_entry(*(const KernelParameter<id##_arguments>*)__builtin_amdgcn_kernarg_segment_ptr());                \
  }                                                                                                             \
  VARVE_DEVICE void id##_entry(const KernelParameter<id##_arguments>& parameter)

namespace varve::gpu {
namespace detail {

/// A work-group processor has four SIMDs.
VARVE_INLINE constexpr int waves_per_simd(int threads) { return ceil_div(threads, 4 * kWarpLanes); }

template <class T, int kSize>
using Vector = T __attribute__((ext_vector_type(kSize)));
using HalfPair = Vector<_Float16, 2>;

VARVE_DEVICE HalfPair as_halves(uint32_t pair) { return __builtin_bit_cast(HalfPair, pair); }
VARVE_DEVICE uint32_t as_word(HalfPair pair) { return __builtin_bit_cast(uint32_t, pair); }

/// The lane's index. What follows from it is worked out where it is used, and takes no register through outer loops.
VARVE_DEVICE int unhoisted_lane() {
  unsigned thread = __builtin_amdgcn_workitem_id_x();
  asm("" : "+v"(thread));
  return thread % kWarpLanes;
}

extern __attribute__((shared, aligned(16))) uint8_t shared_bytes[];

}  // namespace detail

VARVE_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
VARVE_DEVICE int lane_index() { return __builtin_amdgcn_workitem_id_x() % kWarpLanes; }
VARVE_DEVICE int warp_index() { return __builtin_amdgcn_readfirstlane(__builtin_amdgcn_workitem_id_x() / kWarpLanes); }
VARVE_DEVICE int block_threads() { return __builtin_amdgcn_workgroup_size_x(); }
VARVE_DEVICE int block_x() { return __builtin_amdgcn_workgroup_id_x(); }
VARVE_DEVICE int block_y() { return __builtin_amdgcn_workgroup_id_y(); }
VARVE_DEVICE int block_z() { return __builtin_amdgcn_workgroup_id_z(); }
VARVE_DEVICE int grid_x() { return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x(); }
VARVE_DEVICE int grid_y() { return __builtin_amdgcn_grid_size_y(); }

template <class T>
VARVE_DEVICE T* shared_memory() {
  return reinterpret_cast<T*>(detail::shared_bytes);
}

VARVE_DEVICE uint32_t in_register(uint32_t constant) { return constant; }

VARVE_DEVICE void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
VARVE_DEVICE void scattered_barrier(int /*threads*/) { block_barrier(); }
VARVE_DEVICE void warp_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
VARVE_DEVICE void device_fence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
VARVE_DEVICE int32_t atomic_add(int32_t* address, int32_t value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
VARVE_DEVICE uint64_t atomic_add(uint64_t* address, uint64_t value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
VARVE_DEVICE void atomic_max(uint64_t* address, uint64_t value) {
  __hip_atomic_fetch_max(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
VARVE_DEVICE void await_previous() {}
VARVE_DEVICE void leave_without_waiting() {}
VARVE_DEVICE void release_next() {}

template <class T>
VARVE_DEVICE T shuffle(T value, int lane) {
  return __builtin_bit_cast(T, __builtin_amdgcn_ds_bpermute(lane * 4, __builtin_bit_cast(int32_t, value)));
}
template <class T>
VARVE_DEVICE T shuffle_xor(T value, int mask) {
  return shuffle(value, lane_index() ^ mask);
}
VARVE_DEVICE uint32_t ballot(bool vote) { return __builtin_amdgcn_ballot_w32(vote); }

VARVE_DEVICE int popcount(uint32_t bits) { return __builtin_popcount(bits); }
VARVE_DEVICE int first_set_bit(uint32_t bits) { return bits == 0 ? -1 : __builtin_ctz(bits); }
VARVE_DEVICE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
}
VARVE_DEVICE uint32_t upper_half(uint32_t bits) { return bits >> 16; }
VARVE_DEVICE uint32_t select_bytes(uint32_t tops, uint32_t set, uint32_t clear) {
  return __builtin_amdgcn_perm(set, clear, (tops >> 5 & 0x04040404) | 0x03020100);
}
VARVE_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  const uint32_t pairs =
      __builtin_amdgcn_perm(0, nibbles, 0x04010400);  // the instruction wants a byte for each selector
  return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
}

VARVE_DEVICE float half_to_float(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
VARVE_DEVICE Float2 unpack_halves(uint32_t pair) { return {detail::as_halves(pair).x, detail::as_halves(pair).y}; }
VARVE_DEVICE uint16_t float_to_half(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(__builtin_amdgcn_fmed3f(value, -65504.0f, 65504.0f)));
}
VARVE_DEVICE uint32_t pack_halves(float low, float high) {
  return float_to_half(low) | uint32_t{float_to_half(high)} << 16;
}
VARVE_DEVICE uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c) {
  return detail::as_word(__builtin_elementwise_fma(detail::as_halves(a), detail::as_halves(b), detail::as_halves(c)));
}
VARVE_DEVICE uint32_t halves_add(uint32_t a, uint32_t b) {
  return detail::as_word(detail::as_halves(a) + detail::as_halves(b));
}
VARVE_DEVICE uint32_t halves_mul(uint32_t a, uint32_t b) {
  return detail::as_word(detail::as_halves(a) * detail::as_halves(b));
}

VARVE_DEVICE float exponential(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504f); }
VARVE_DEVICE float logarithm(float x) { return __builtin_logf(x); }
VARVE_DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
VARVE_DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
VARVE_DEVICE float inverse_square_root(float x) { return __builtin_amdgcn_rsqf(x); }
VARVE_DEVICE float absolute(float x) { return __builtin_fabsf(x); }
VARVE_DEVICE int32_t round_to_int(float x) { return static_cast<int32_t>(__builtin_rintf(x)); }
VARVE_DEVICE float minimum(float a, float b) { return __builtin_fminf(a, b); }
VARVE_DEVICE float maximum(float a, float b) { return __builtin_fmaxf(a, b); }

template <class T>
VARVE_DEVICE T* as_global(T* address) {
  using Global = __attribute__((address_space(1))) T;
  return (T*)reinterpret_cast<Global*>(reinterpret_cast<uintptr_t>(address));
}

template <class T>
VARVE_DEVICE T load_constant(const T* address) {
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(as_global(address), sizeof(T)), sizeof(T));
  return value;
}
template <class T>
VARVE_DEVICE T load_once(const T* address) {
  return load_constant(address);
}

VARVE_DEVICE void prefetch_to_cache(const void*, uint32_t) {}

// These cards copy through registers.
VARVE_DEVICE void copy_async_16(void* shared, const void* global, bool valid) {
  using Words = detail::Vector<uint32_t, 4>;
  *static_cast<Words*>(shared) = valid ? *static_cast<const Words*>(global) : Words{};
}
template <int kMostBytes>
VARVE_DEVICE void copy_run_async(void* shared, const void* global, int bytes, uint64_t* /*flag*/) {
  using Words = detail::Vector<uint32_t, 4>;
  constexpr int kLoads = ceil_div(kMostBytes, 16 * kWarpLanes);
  // Past the end they repeat the last, so that none is behind a branch.
  const int lane = detail::unhoisted_lane();
  const auto place = [&](int i) { return minimum(i * kWarpLanes + lane, bytes / 16 - 1); };
  Words words[kLoads];
  VARVE_UNROLL
  for (int i = 0; i < kLoads; ++i) words[i] = as_global(static_cast<const Words*>(global))[place(i)];
  VARVE_UNROLL
  for (int i = 0; i < kLoads; ++i) static_cast<Words*>(shared)[place(i)] = words[i];
}
VARVE_DEVICE void commit_copies() {}
template <int kPending>
VARVE_DEVICE void wait_copies() {}

VARVE_DEVICE void prepare_runs(uint64_t* /*flags*/, int /*count*/) {}
template <int kPending>
VARVE_DEVICE void await_run(uint64_t* /*flag*/, int /*nth*/) {
  wait_copies<kPending>();
  warp_barrier();
}

VARVE_DEVICE uint32_t load_from_host(const uint32_t* flag) {
  return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}
VARVE_DEVICE void store_to_host(uint32_t* flag, uint32_t value) {
  __hip_atomic_store(flag, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}
VARVE_DEVICE void hint_to_host(uint32_t* flag, uint32_t value) {
  __hip_atomic_store(flag, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
template <class T>
VARVE_DEVICE T load_fresh(const T* address) {
  using Words = detail::Vector<uint32_t, sizeof(T) / sizeof(uint32_t)>;
  const Words value = *reinterpret_cast<const volatile Words*>(address);
  return __builtin_bit_cast(T, value);
}
VARVE_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }
VARVE_DEVICE uint64_t clock_ns() { return __builtin_readsteadycounter() * 10; }  // it counts at 100 MHz

namespace detail {

// Lane l holds row l % 16 of an operand: all of it on RDNA3, and half l / 16 of it on RDNA4.
#if defined(__GFX12__)
inline constexpr int kLaneHalves = 8;
#else
inline constexpr int kLaneHalves = 16;
#endif
using Operand = Vector<_Float16, kLaneHalves>;

VARVE_DEVICE int first_k() { return kLaneHalves == 8 ? lane_index() / 16 * 8 : 0; }

VARVE_DEVICE Operand load_operand(const Half* tile, int stride) {
  Operand operand;
  __builtin_memcpy(&operand, __builtin_assume_aligned(tile + lane_index() % 16 * stride + first_k(), 16),
                   sizeof(operand));
  return operand;
}

VARVE_DEVICE Operand load_operand_transposed(const Half* tile, int stride) {
  Operand operand;
  VARVE_UNROLL
  for (int k = 0; k < kLaneHalves; ++k) {
    operand[k] = __builtin_bit_cast(_Float16, tile[(first_k() + k) * stride + lane_index() % 16].bits);
  }
  return operand;
}

/// A lane holds a column of a sum but a row of an operand, so this is the cheap direction.
VARVE_DEVICE Operand transposed_operand(const Accumulator& sum) {
  Operand operand;
  VARVE_UNROLL
  for (int j = 0; j < 8; j += 2) {
    const uint32_t own = pack_halves(sum.v[j], sum.v[j + 1]);
#if defined(__GFX12__)
    operand[j] = as_halves(own).x;
    operand[j + 1] = as_halves(own).y;
#else
    const uint32_t other = shuffle_xor(own, 16);
    const HalfPair even = as_halves(lane_index() < 16 ? own : other);
    const HalfPair odd = as_halves(lane_index() < 16 ? other : own);
    operand[2 * j] = even.x;
    operand[2 * j + 1] = odd.x;
    operand[2 * j + 2] = even.y;
    operand[2 * j + 3] = odd.y;
#endif
  }
  return operand;
}

}  // namespace detail

struct FragmentA {
  detail::Operand halves;
};
struct FragmentB {
  detail::Operand halves;
};

VARVE_DEVICE FragmentA load_a(const Half* tile, int stride) { return {detail::load_operand(tile, stride)}; }
VARVE_DEVICE FragmentB load_b(const Half* tile, int stride) { return {detail::load_operand(tile, stride)}; }
VARVE_DEVICE FragmentA load_parted_a(const Half* tile, int stride, int gap) {
  return load_a(tile + lane_index() / 8 % 2 * gap, stride);
}
VARVE_DEVICE FragmentA load_a_transposed(const Half* tile, int stride) {
  return {detail::load_operand_transposed(tile, stride)};
}
VARVE_DEVICE FragmentB load_b_transposed(const Half* tile, int stride) {
  return {detail::load_operand_transposed(tile, stride)};
}

VARVE_DEVICE void multiply_add(Accumulator& sum, const FragmentA& a, const FragmentB& b) {
  const auto before = __builtin_bit_cast(detail::Vector<float, 8>, sum);
#if defined(__GFX12__)
  const auto after = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a.halves, b.halves, before);
#else
  const auto after = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a.halves, b.halves, before);
#endif
  sum = __builtin_bit_cast(Accumulator, after);
}

VARVE_DEVICE FragmentA to_fragment_a(const Accumulator& sum) {
  FragmentB identity;
  VARVE_UNROLL
  for (int k = 0; k < detail::kLaneHalves; ++k) identity.halves[k] = detail::first_k() + k == lane_index() % 16 ? 1 : 0;
  Accumulator transposed{};
  multiply_add(transposed, {detail::transposed_operand(sum)}, identity);
  return {detail::transposed_operand(transposed)};
}

VARVE_DEVICE int accumulator_row(int j) {
  const int half = detail::unhoisted_lane() / 16;
  return detail::kLaneHalves == 8 ? j + half * 8 : 2 * j + half;
}
VARVE_DEVICE int accumulator_column(int) { return detail::unhoisted_lane() % 16; }
VARVE_DEVICE int accumulator_row_lanes() { return 16; }

}  // namespace varve::gpu
