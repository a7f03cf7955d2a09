#pragma once

// The hyper-connection read of a narrow batch, built on TileProduct.

#include "gpu/kernels/tiling.h"
#include "ops/residual.h"

namespace varve::gpu {

/// A stream's norm is one scalar, so the first kernel multiplies the streams as they are, in slices, and sums their
/// squares on the side. The second scales and adds the slices' products.
template <int kSlices>
struct SlicedHyperArgs {
  static constexpr int kSlicesPerStream = kSlices;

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

/// Of a group of columns, before the sigmoid.
using RowGates = float[kMaxStreams][kGroupWeights];

// A read of a few rows is two kernels, whose blocks take a quad each.

using HyperArgs = SlicedHyperArgs<2>;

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
  using Gates = RowGates[kQuadRows];

  Tiling tiling;
  Int8Rows int8_out;
};
inline constexpr HyperKernels<HyperUpArgs> kHyperUp{"hyper_up_bf16", "hyper_up_any", HyperUpArgs::kWarps};

// More rows would so read the weights again for every quad, and the last-level cache would bound them. Of BF16 matrices
// a block takes all rows instead, with a warp for each. Its slices are shorter, and a kernel of its own adds them.

struct ManyHyperArgs : SlicedHyperArgs<8> {
  static constexpr int kWarps = kMostQuads * kQuadRows;

  float* activated;    // [rows, rank]
  float* inverse_rms;  // [rows, kMaxStreams]
};

/// Grid: the blocks of `down`, and one for `inject` and the squares; by slices.
struct ManyHyperDownArgs : ManyHyperArgs {
  Tiling tilings[2];  // of down and inject, for a slice's columns
  int32_t tiles;      // of a block
};
inline constexpr Kernel<ManyHyperDownArgs> kHyperDownMany{"hyper_down_many", ManyHyperArgs::kWarps* kWarpLanes, 2};

/// Grid: a thread for each entry of `down` and `inject`; by rows.
inline constexpr Kernel<ManyHyperArgs> kHyperActivate{"hyper_activate", 128};

/// Grid: a group of columns of every stream. The gates are gathered behind the rings.
struct ManyHyperUpArgs : ManyHyperArgs {
  using Gates = RowGates[kWarps];

  Tiling tiling;
  Int8Rows int8_out;
};
inline constexpr Kernel<ManyHyperUpArgs> kHyperUpMany{"hyper_up_many", ManyHyperArgs::kWarps* kWarpLanes, 2};

}  // namespace varve::gpu
