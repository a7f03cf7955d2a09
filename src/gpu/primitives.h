#pragma once

// The vocabulary of every kernel. One header in primitives/ defines it for each of NVIDIA, AMD and the emulator.
//
// A kernel is declared in kernels/NAME.h, which the host includes too,
//
//   struct ScaleArgs { float* values; float factor; };
//   inline constexpr Kernel<ScaleArgs> kScale{"scale", 256};
//
// and defined in kernels/NAME.cu, inside namespace varve::gpu:
//
//   VARVE_KERNEL(scale, kScale) {
//     release_next();
//     await_previous();
//     args.values[block_x() * 256 + thread_index()] *= args.factor;
//   }
//
// Device code has no C or C++ library. Blocks are one-dimensional, in whole warps of 32, and never wait for each other.

#include "gpu/kernel.h"

#if defined(__CUDACC__)
#define VARVE_DEVICE __device__ __forceinline__
#elif defined(__HIP__)
#define VARVE_DEVICE __attribute__((device, always_inline)) inline
#else
#define VARVE_DEVICE inline
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define VARVE_NO_UNROLL _Pragma("unroll 1")
#else
#define VARVE_NO_UNROLL
#endif

namespace varve::gpu {

// Copying one of these is a single access.
struct alignas(8) Float2 {
  float x, y;
};
struct alignas(16) Float4 {
  float x, y, z, w;
};
struct alignas(8) Words2 {
  uint32_t x, y;
};
struct alignas(16) Words4 {
  uint32_t x, y, z, w;
};

// Where a thread is.

VARVE_DEVICE int thread_index();
VARVE_DEVICE int lane_index();
VARVE_DEVICE int warp_index();
VARVE_DEVICE int block_threads();
VARVE_DEVICE int block_x();
VARVE_DEVICE int block_y();
VARVE_DEVICE int block_z();
VARVE_DEVICE int grid_x();
VARVE_DEVICE int grid_y();

/// The start of the block's shared memory, whose size the launch gives. It is 16-byte aligned and starts as anything.
template <class T>
VARVE_DEVICE T* shared_memory();

/// A constant that is to be kept in a register, where the compiler would make it anew for each use.
VARVE_DEVICE uint32_t in_register(uint32_t constant);

// Ordering.

/// Waits for the block's other threads, bar those that have ended, and makes their writes visible.
VARVE_DEVICE void block_barrier();
/// The same for a block of `threads`, none of which has ended, whose warps may wait at different places in the code.
VARVE_DEVICE void scattered_barrier(int threads);
/// The same for a whole warp. Shuffles do not order memory.
VARVE_DEVICE void warp_barrier();
/// Orders this thread's accesses as other blocks see them.
VARVE_DEVICE void device_fence();
/// In shared or global memory. Returns the old value. There is none for floats, whose sums would depend on order.
VARVE_DEVICE int32_t atomic_add(int32_t* address, int32_t value);
/// These two are for global memory.
VARVE_DEVICE uint64_t atomic_add(uint64_t* address, uint64_t value);
VARVE_DEVICE void atomic_max(uint64_t* address, uint64_t value);

/// Where launches overlap, a kernel starts while earlier ones still run. Every thread, on every path, calls this before
/// it reads what they wrote or writes any global memory. Pointers are never __restrict__: loads could move above it.
VARVE_DEVICE void await_previous();
/// In place of that, for a block that shares no memory with them. Some other block of the launch must wait.
VARVE_DEVICE void leave_without_waiting();
/// Lets the next kernel start as far as its own await_previous(). Called at the top of a kernel; or just after
/// await_previous(), and then later kernels may load_fresh() what earlier ones wrote without waiting.
VARVE_DEVICE void release_next();
/// For short launches. Were the next to start any earlier, its blocks would crowd onto whichever multiprocessors come
/// free first.
VARVE_DEVICE void await_then_release() {
  await_previous();
  release_next();
}

// Exchanges, which all 32 lanes call together. T is float, int32_t or uint32_t.

template <class T>
VARVE_DEVICE T shuffle(T value, int lane);
template <class T>
VARVE_DEVICE T shuffle_xor(T value, int mask);
/// Over each aligned group of kLanes, a power of two. Every lane of a group gets the same bits.
template <int kLanes, class T>
VARVE_DEVICE T lanes_sum(T value);
template <int kLanes, class T>
VARVE_DEVICE T lanes_max(T value);
template <class T>
VARVE_DEVICE T warp_sum(T value) {
  return lanes_sum<kWarpLanes>(value);
}
template <class T>
VARVE_DEVICE T warp_max(T value) {
  return lanes_max<kWarpLanes>(value);
}
/// The same in every lane as far as the compiler can tell, so that what follows from it is worked out once.
VARVE_DEVICE int uniform(int value) { return shuffle(value, 0); }
VARVE_DEVICE int uniform_warp() { return uniform(warp_index()); }
/// Bit i is lane i's vote.
VARVE_DEVICE uint32_t ballot(bool vote);

// Bits and bytes.

VARVE_DEVICE int popcount(uint32_t bits);
/// The index of the lowest one, from 0; -1 if there is none.
VARVE_DEVICE int first_set_bit(uint32_t bits);
/// bits >> 16. Unpacking is bound by a card's units for logic, so this may use its multipliers.
VARVE_DEVICE uint32_t upper_half(uint32_t bits);
/// sum + the dot product of four signed bytes.
VARVE_DEVICE int32_t dot4(uint32_t a, uint32_t b, int32_t sum);
/// Byte i of the result is byte (nibble i of `nibbles`) of high:low. Those four nibbles are 0 to 7; others are ignored.
VARVE_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t nibbles);
/// Each byte of `set` where that of `tops` has its top bit set, and else that of `clear`.
VARVE_DEVICE uint32_t select_bytes(uint32_t tops, uint32_t set, uint32_t clear);
VARVE_DEVICE float bits_to_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
VARVE_DEVICE uint32_t float_to_bits(float value) { return __builtin_bit_cast(uint32_t, value); }

// Halves. A uint32_t holds a pair.

VARVE_DEVICE float half_to_float(uint16_t bits);
VARVE_DEVICE Float2 unpack_halves(uint32_t pair);
/// These two round to nearest and saturate at +-65504.
VARVE_DEVICE uint16_t float_to_half(float value);
VARVE_DEVICE uint32_t pack_halves(float low, float high);
/// These three overflow to infinity.
VARVE_DEVICE uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c);
VARVE_DEVICE uint32_t halves_add(uint32_t a, uint32_t b);
VARVE_DEVICE uint32_t halves_mul(uint32_t a, uint32_t b);

// Arithmetic, to within a few units in the last place. The error of `exponential` grows with its argument.

VARVE_DEVICE float exponential(float x);
VARVE_DEVICE float logarithm(float x);
VARVE_DEVICE float reciprocal(float x);
VARVE_DEVICE float square_root(float x);
VARVE_DEVICE float inverse_square_root(float x);
VARVE_DEVICE float absolute(float x);
/// Ties go to even.
VARVE_DEVICE int32_t round_to_int(float x);
/// If one is NaN, the other.
VARVE_DEVICE float minimum(float a, float b);
VARVE_DEVICE float maximum(float a, float b);
template <class T>
VARVE_DEVICE T minimum(T a, T b) {
  return b < a ? b : a;
}
template <class T>
VARVE_DEVICE T maximum(T a, T b) {
  return a < b ? b : a;
}
VARVE_DEVICE float log_one_plus(float x) {
  const float sum = 1.0f + x;
  return sum == 1.0f ? x : logarithm(sum) * (x / (sum - 1.0f));  // the quotient undoes the rounding of the sum
}
/// Rounded down, for numbers below a million, without the cost of a division.
VARVE_DEVICE int quotient(int value, int divisor) {
  return static_cast<int>((static_cast<float>(value) + 0.5f) * reciprocal(static_cast<float>(divisor)));
}
VARVE_DEVICE float sigmoid(float x) { return reciprocal(1.0f + exponential(-x)); }
VARVE_DEVICE float silu(float x) { return x * sigmoid(x); }

// Moving data.

/// Promises that a pointer read from memory is not to shared memory, which makes accesses through it cheaper.
template <class T>
VARVE_DEVICE T* as_global(T* address);
/// From global memory that no kernel writes, so it may come before await_previous().
/// T is 1, 2, 4, 8 or 16 bytes, at an address that is a multiple of that.
template <class T>
VARVE_DEVICE T load_constant(const T* address);
/// The same for what is read only once. It leaves the cache first, so that it does not push out code and activations.
template <class T>
VARVE_DEVICE T load_once(const T* address);
/// One thread's hint to bring a range into the last-level cache. Address and size are multiples of 16.
VARVE_DEVICE void prefetch_to_cache(const void* address, uint32_t bytes);

/// Starts copying 16 aligned bytes, or zeros if not `valid`, in which case `global` is not read.
VARVE_DEVICE void copy_async_16(void* shared, const void* global, bool valid = true);
/// Closes this thread's group of copies, which may be empty.
VARVE_DEVICE void commit_copies();
/// Waits for all but this thread's latest kPending groups. Other threads see the data after a barrier.
template <int kPending>
VARVE_DEVICE void wait_copies();

// A whole warp copies a run of bytes, a multiple of 16, that is read only once. The run belongs to the open group of
// copies, or on some cards reports to a flag in shared memory instead.

/// Makes `count` flags ready for their first run.
VARVE_DEVICE void prepare_runs(uint64_t* flags, int count);
template <int kMostBytes>
VARVE_DEVICE void copy_run_async(void* shared, const void* global, int bytes, uint64_t* flag);
/// For the flag's nth run, from 0, after which kPending groups have been closed. Then the whole warp sees it.
template <int kPending>
VARVE_DEVICE void await_run(uint64_t* flag, int nth);

// Talking to the host through mapped memory.

/// Acquires, at system scope.
VARVE_DEVICE uint32_t load_from_host(const uint32_t* flag);
/// Releases, at system scope.
VARVE_DEVICE void store_to_host(uint32_t* flag, uint32_t value);
/// The same without ordering anything, and so without waiting.
VARVE_DEVICE void hint_to_host(uint32_t* flag, uint32_t value);
/// Sees what the host or another multiprocessor has written. T is 4, 8 or 16 bytes.
template <class T>
VARVE_DEVICE T load_fresh(const T* address);
/// Belongs in every spin loop.
VARVE_DEVICE void pause();
VARVE_DEVICE uint64_t clock_ns();

// Products of 16 x 16 tiles: sum[m][n] += a[m][k] * b[n][k] over k. A whole warp calls each with the same arguments.
// Tiles are halves in shared memory, with 16-byte aligned rows that lie `stride` halves apart. Which lane holds what
// differs between cards.

struct FragmentA;
struct FragmentB;
struct Accumulator {
  float v[8];
};

VARVE_DEVICE FragmentA load_a(const Half* tile, int stride);             // [m][k]
VARVE_DEVICE FragmentA load_a_transposed(const Half* tile, int stride);  // [k][m]
VARVE_DEVICE FragmentB load_b(const Half* tile, int stride);             // [n][k]
VARVE_DEVICE FragmentB load_b_transposed(const Half* tile, int stride);  // [k][n]
/// load_a, if the last eight rows lie `gap` halves further on.
VARVE_DEVICE FragmentA load_parted_a(const Half* tile, int stride, int gap);
VARVE_DEVICE void multiply_add(Accumulator& sum, const FragmentA& a, const FragmentB& b);
/// A result as the next product's left operand, its n becoming k, rounded as by pack_halves. It stays in registers.
VARVE_DEVICE FragmentA to_fragment_a(const Accumulator& sum);
/// The m and n of this lane's v[j].
VARVE_DEVICE int accumulator_row(int j);
VARVE_DEVICE int accumulator_column(int j);
/// So many neighbouring lanes hold a row: 16, one element each; or 4, each as its v[j + {0, 1, 4, 5}], for j of 0 or 2.
VARVE_DEVICE int accumulator_row_lanes();

namespace detail {

VARVE_INLINE constexpr bool same_text(const char* a, const char* b) {
  return *a == *b && (*a == '\0' || same_text(a + 1, b + 1));
}

VARVE_DEVICE void stamp(uint64_t* finished_at) {
  if (finished_at != nullptr && thread_index() == 0) *finished_at = clock_ns();
}

}  // namespace detail
}  // namespace varve::gpu

// Each defines VARVE_ENTRY(id, kernel), the function `varve_ID` that a driver launches.
#if defined(__CUDACC__)
#include "gpu/primitives/nvidia.h"
#elif defined(__HIP__)
#include "gpu/primitives/amd.h"
#else
#include "gpu/primitives/emulated.h"
#endif

/// Begins the definition of a kernel. Its body has `args`, which may be indexed freely without being copied.
#define VARVE_KERNEL(id, kernel) VARVE_EXPANDED_KERNEL(id, kernel)
#define VARVE_EXPANDED_KERNEL(id, kernel)                                                    \
  static_assert(::varve::gpu::detail::same_text(#id, kernel.name), "a kernel has one name"); \
  static_assert(kernel.threads % kWarpLanes == 0, "a block is made of whole warps");         \
  using id##_arguments = decltype(kernel)::Args;                                             \
  VARVE_DEVICE void id##_body(const id##_arguments& args);                                   \
  VARVE_ENTRY(id, kernel) {                                                                  \
    id##_body(parameter.args);                                                               \
    ::varve::gpu::detail::stamp(parameter.finished_at);                                      \
  }                                                                                          \
  VARVE_DEVICE void id##_body([[maybe_unused]] const id##_arguments& args)
