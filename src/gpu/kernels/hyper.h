#pragma once

// The hyper-connection read of a narrow batch, built on TileProduct.

#include "gpu/kernels/tiling.h"
#include "ops/residual.h"

namespace varve::gpu {

/// A hyper-connection read is two kernels. A stream's norm is one scalar, so the first multiplies the streams as they
/// are, in slices, and sums their squares on the side; the second scales and adds the slices' products.
struct HyperArgs {
  static constexpr int kSlicesPerStream = 2;

  HyperRead op;
  float* partials;  // [rows, slices, partial_floats]: down, then inject, then the sum of squares

  VARVE_INLINE int slices() const { return op.residual.streams * kSlicesPerStream; }
  VARVE_INLINE int inject_at() const { return op.weights.down.rows; }
  VARVE_INLINE int squares_at() const { return inject_at() + kMaxStreams; }
  VARVE_INLINE int partial_floats() const { return squares_at() + 4; }
  VARVE_INLINE float* partial(int row, int slice) const {
    return partials + (row * slices() + slice) * partial_floats();
  }
};

/// Published files have these matrices as BF16, which therefore has short kernels of its own.
template <class Args>
struct HyperKernels {
  constexpr HyperKernels(const char* bf16_name, const char* any_name, int warps)
      : bf16{bf16_name, warps * kWarpLanes, 32 / warps}, any{any_name, warps * kWarpLanes, 2} {}

  Kernel<Args> bf16;
  Kernel<Args> any;
};

/// Grid: the blocks of `down`, one for `inject` if there is one, and one for the squares; by slices; by groups of rows.
/// The tilings' columns are a window that holds the slice, and begins with a block of the format.
struct HyperDownArgs : HyperArgs {
  static constexpr int kWarps = 10;  // a thread for every four columns of the usual slice

  struct Slice {
    int32_t first;  // within its stream
    int32_t end;
    int32_t window;  // its first column in the matrices
  };

  Tiling tilings[2];  // of down and inject
  int32_t group_bytes[2];
  int32_t tiles;  // of a block
  int32_t down_blocks;
  Slice columns[kMaxStreams * kSlicesPerStream];
};
inline constexpr HyperKernels<HyperDownArgs> kHyperDown{"hyper_down_bf16", "hyper_down_any", HyperDownArgs::kWarps};

/// Grid: a group of columns of every stream, and a block for the stream weights; by groups of rows. The gates are
/// gathered behind the rings.
struct HyperUpArgs : HyperArgs {
  static constexpr int kWarps = 16;
  using Gates = float[kQuadRows][kMaxStreams][kGroupWeights];

  Tiling tiling;
  Int8Rows int8_out;
};
inline constexpr HyperKernels<HyperUpArgs> kHyperUp{"hyper_up_bf16", "hyper_up_any", HyperUpArgs::kWarps};

}  // namespace varve::gpu
