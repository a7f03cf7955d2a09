#pragma once

// gpu/primitives.h for the emulator, which compiles kernels as ordinary C++. Only that header includes this.

#include "gpu/emulator/thread.h"

#define VARVE_ENTRY(id, kernel)                                                                              \
  static void varve_##id(const KernelParameter<id##_arguments>& parameter);                                  \
  [[maybe_unused]] static const bool id##_registered = ::varve::gpu::emulator::register_kernel(              \
      {#id, kernel.threads, sizeof(KernelParameter<id##_arguments>),                                         \
       [](const void* bytes) { varve_##id(*static_cast<const KernelParameter<id##_arguments>*>(bytes)); }}); \
  static void varve_##id(const KernelParameter<id##_arguments>& parameter)

namespace varve::gpu {
namespace detail {

inline const emulator::Block& block() { return *emulator::current_thread->block; }

template <class T>
T& lane_operand(void* const* operands, int lane) {
  return *static_cast<T*>(operands[lane]);
}

/// Combines in the order of a card's butterfly, so that sums round alike.
template <int kLanes, class T, class Operation>
void reduce_lanes(void* const* operands) {
  for (int first = 0; first < kWarpLanes; first += kLanes) {
    T values[kLanes];
    for (int i = 0; i < kLanes; ++i) values[i] = lane_operand<T>(operands, first + i);
    for (int step = kLanes / 2; step > 0; step /= 2) {
      for (int i = 0; i < step; ++i) values[i] = Operation{}(values[i], values[i + step]);
    }
    for (int i = 0; i < kLanes; ++i) lane_operand<T>(operands, first + i) = values[0];
  }
}

inline uint32_t round_pair(float low, float high) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(low)) |
         uint32_t{__builtin_bit_cast(uint16_t, static_cast<_Float16>(high))} << 16;
}

/// NaN stays NaN, so that a read of poisoned memory shows.
inline float saturate(float value) { return value > 65504.0f ? 65504.0f : value < -65504.0f ? -65504.0f : value; }

}  // namespace detail

inline int thread_index() { return emulator::current_thread->index; }
inline int lane_index() { return thread_index() & (kWarpLanes - 1); }
inline int warp_index() { return thread_index() / kWarpLanes; }
inline int block_threads() { return detail::block().threads; }
inline int block_x() { return detail::block().x; }
inline int block_y() { return detail::block().y; }
inline int block_z() { return detail::block().z; }
inline int grid_x() { return detail::block().grid_x; }
inline int grid_y() { return detail::block().grid_y; }

template <class T>
inline T* shared_memory() {
  return reinterpret_cast<T*>(detail::block().shared);
}

inline uint32_t in_register(uint32_t constant) { return constant; }

inline void block_barrier() { emulator::wait_for_block(); }
inline void scattered_barrier(int /*threads*/) { block_barrier(); }
inline void warp_barrier() {
  emulator::exchange([](void* const*) {}, nullptr);
}
inline void device_fence() {}  // a launch runs on one host thread
inline int32_t atomic_add(int32_t* address, int32_t value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
inline uint64_t atomic_add(uint64_t* address, uint64_t value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
inline void atomic_max(uint64_t* address, uint64_t value) {
  uint64_t old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (old < value && !__atomic_compare_exchange_n(address, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
inline void await_previous() { emulator::current_thread->awaited_previous = true; }
inline void leave_without_waiting() { await_previous(); }
inline void release_next() {}

template <class T>
inline T shuffle(T value, int lane) {
  struct Offer {
    T given;
    int source;
    T taken;
  } offer{value, lane & (kWarpLanes - 1), value};
  emulator::exchange(
      [](void* const* operands) {
        for (int i = 0; i < kWarpLanes; ++i) {
          Offer& own = detail::lane_operand<Offer>(operands, i);
          own.taken = detail::lane_operand<Offer>(operands, own.source).given;
        }
      },
      &offer);
  return offer.taken;
}

template <class T>
inline T shuffle_xor(T value, int mask) {
  return shuffle(value, lane_index() ^ mask);
}

template <int kLanes, class T>
inline T lanes_sum(T value) {
  emulator::exchange(detail::reduce_lanes<kLanes, T, decltype([](T a, T b) { return a + b; })>, &value);
  return value;
}

template <int kLanes, class T>
inline T lanes_max(T value) {
  emulator::exchange(detail::reduce_lanes<kLanes, T, decltype([](T a, T b) { return maximum(a, b); })>, &value);
  return value;
}

inline uint32_t ballot(bool vote) { return warp_sum(uint32_t{vote} << lane_index()); }

inline int popcount(uint32_t bits) { return __builtin_popcount(bits); }
inline int first_set_bit(uint32_t bits) { return bits == 0 ? -1 : __builtin_ctz(bits); }

inline int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

inline uint32_t upper_half(uint32_t bits) { return bits >> 16; }
inline uint32_t select_bytes(uint32_t tops, uint32_t set, uint32_t clear) {
  const uint32_t mask = (tops >> 7 & 0x01010101u) * 0xffu;
  return (set & mask) | (clear & ~mask);
}

inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  if ((nibbles & 0x8888) != 0) emulator::fault("permute_bytes has a selector above 7");
  const uint64_t source = uint64_t{high} << 32 | low;
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= static_cast<uint32_t>(source >> 8 * (nibbles >> 4 * i & 7) & 0xff) << 8 * i;
  return bytes;
}

inline float half_to_float(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
inline Float2 unpack_halves(uint32_t pair) { return {half_to_float(pair & 0xffff), half_to_float(pair >> 16)}; }
inline uint32_t pack_halves(float low, float high) {
  return detail::round_pair(detail::saturate(low), detail::saturate(high));
}
inline uint16_t float_to_half(float value) { return static_cast<uint16_t>(pack_halves(value, 0.0f)); }

inline uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c) {
  const Float2 p = unpack_halves(a), q = unpack_halves(b), r = unpack_halves(c);
  return detail::round_pair(p.x * q.x + r.x, p.y * q.y + r.y);
}
inline uint32_t halves_add(uint32_t a, uint32_t b) {
  const Float2 p = unpack_halves(a), q = unpack_halves(b);
  return detail::round_pair(p.x + q.x, p.y + q.y);
}
inline uint32_t halves_mul(uint32_t a, uint32_t b) {
  const Float2 p = unpack_halves(a), q = unpack_halves(b);
  return detail::round_pair(p.x * q.x, p.y * q.y);
}

inline float exponential(float x) { return __builtin_expf(x); }
inline float logarithm(float x) { return __builtin_logf(x); }
inline float reciprocal(float x) { return 1.0f / x; }
inline float square_root(float x) { return __builtin_sqrtf(x); }
inline float inverse_square_root(float x) { return 1.0f / __builtin_sqrtf(x); }
inline float absolute(float x) { return __builtin_fabsf(x); }
inline int32_t round_to_int(float x) { return static_cast<int32_t>(__builtin_lrintf(x)); }
inline float minimum(float a, float b) { return b < a || __builtin_isnan(a) ? b : a; }
inline float maximum(float a, float b) { return a < b || __builtin_isnan(a) ? b : a; }

template <class T>
inline T* as_global(T* address) {
  return address;
}
template <class T>
inline T load_constant(const T* address) {
  static_assert(sizeof(T) <= 16 && (sizeof(T) & (sizeof(T) - 1)) == 0);
  emulator::check_alignment(address, sizeof(T));
  return *address;
}
template <class T>
inline T load_once(const T* address) {
  return load_constant(address);
}

inline void prefetch_to_cache(const void* address, uint32_t bytes) {
  emulator::check_alignment(address, 16);
  if (bytes % 16 != 0) emulator::fault("a prefetch is not a multiple of 16 bytes");
}

inline void copy_async_16(void* shared, const void* global, bool valid) { emulator::start_copy(shared, global, valid); }
template <int kMostBytes>
inline void copy_run_async(void* shared, const void* global, int bytes, uint64_t* /*flag*/) {
  if (bytes > kMostBytes) emulator::fault("a run is longer than it may be");
  for (int offset = 16 * lane_index(); offset < bytes; offset += 16 * kWarpLanes) {
    copy_async_16(static_cast<uint8_t*>(shared) + offset, static_cast<const uint8_t*>(global) + offset);
  }
}
inline void commit_copies() { emulator::close_copy_group(); }
template <int kPending>
inline void wait_copies() {
  emulator::finish_copies(kPending);
}

inline void prepare_runs(uint64_t* /*flags*/, int /*count*/) {}
template <int kPending>
inline void await_run(uint64_t* /*flag*/, int /*nth*/) {
  wait_copies<kPending>();
  warp_barrier();
}

inline uint32_t load_from_host(const uint32_t* flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }
inline void store_to_host(uint32_t* flag, uint32_t value) { __atomic_store_n(flag, value, __ATOMIC_RELEASE); }
inline void hint_to_host(uint32_t* flag, uint32_t value) { store_to_host(flag, value); }
template <class T>
inline T load_fresh(const T* address) {
  return load_constant(address);
}
inline void pause() { emulator::yield(); }
inline uint64_t clock_ns() { return emulator::now_ns(); }

struct FragmentA {
  Half halves[16];
};
struct FragmentB {
  Half halves[16];
};

namespace detail {

template <class Fragment>
Fragment load_fragment(const uint8_t (&places)[kWarpLanes][16], const Half* tile, int stride, bool transposed) {
  Fragment fragment{};
  emulator::load_fragment(fragment.halves, places[lane_index()], tile, stride, transposed);
  return fragment;
}

}  // namespace detail

inline FragmentA load_a(const Half* tile, int stride) {
  return detail::load_fragment<FragmentA>(detail::block().layout->a, tile, stride, false);
}
inline FragmentA load_parted_a(const Half* tile, int stride, int gap) {
  FragmentA fragment = load_a(tile, stride);
  const FragmentA further = load_a(tile + gap, stride);
  for (int i = 0; i < 16; ++i) {
    if (detail::block().layout->a[lane_index()][i] / 16 >= 8) fragment.halves[i] = further.halves[i];
  }
  return fragment;
}
inline FragmentA load_a_transposed(const Half* tile, int stride) {
  return detail::load_fragment<FragmentA>(detail::block().layout->a, tile, stride, true);
}
inline FragmentB load_b(const Half* tile, int stride) {
  return detail::load_fragment<FragmentB>(detail::block().layout->b, tile, stride, false);
}
inline FragmentB load_b_transposed(const Half* tile, int stride) {
  return detail::load_fragment<FragmentB>(detail::block().layout->b, tile, stride, true);
}
inline void multiply_add(Accumulator& sum, const FragmentA& a, const FragmentB& b) {
  emulator::multiply_fragments(sum.v, a.halves, b.halves);
}
inline FragmentA to_fragment_a(const Accumulator& sum) {
  FragmentA fragment{};
  for (int j = 0; j < 8; ++j) fragment.halves[j].bits = float_to_half(sum.v[j]);
  emulator::rearrange_as_a(fragment.halves);
  return fragment;
}
inline int accumulator_row(int j) { return detail::block().layout->sum[lane_index()][j] / 16; }
inline int accumulator_column(int j) { return detail::block().layout->sum[lane_index()][j] % 16; }
inline int accumulator_row_lanes() { return accumulator_row(0) == accumulator_row(1) ? 4 : 16; }

}  // namespace varve::gpu
