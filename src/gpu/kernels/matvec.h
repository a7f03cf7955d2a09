#pragma once

// Kernels for narrow batches. Each is built on TileProduct and comes in two forms: for one row, and for up to
// kMatvecRows rows a block.

#include "gpu/kernel.h"
#include "gpu/kernels/weights.h"
#include "ops/linear.h"
#include "ops/residual.h"

namespace varve::gpu {

inline constexpr int kMatvecWarps = 16;
inline constexpr int kMatvecThreads = kMatvecWarps * kWarpLanes;
inline constexpr int kMatvecRows = 4;

/// Shared memory. Longer inputs than fit are taken in pieces.
template <int kRows>
struct MatvecShared {
  static constexpr int kInputBytes = 12 * 1024;

  alignas(16) uint8_t inputs[kRows][kInputBytes];
  alignas(16) uint32_t codebook[kMaxCodebookWords];
  float sums[kRows][kMatvecWarps][kTileRows];
};
static_assert(sizeof(MatvecShared<kMatvecRows>) <= kPortableSharedBytes);

template <class Args>
struct MatvecKernels {
  Kernel<Args> one;
  Kernel<Args> few;
};

template <class Args>
constexpr MatvecKernels<Args> matvec_kernels(const char* one, const char* few) {
  return {{one, kMatvecThreads, 2}, {few, kMatvecThreads, 2}};
}

/// Grid: the parts' blocks end to end, by groups of rows. The parts may differ in format.
struct ProjectArgs {
  struct Part {
    Weights weights;
    float* out;
    int32_t first_block;
    int32_t tile_shift;  // a block takes 1 << tile_shift tiles
  };

  const float* input;
  int32_t rows;
  int32_t count;
  Part parts[kMaxProjections];
};
inline constexpr auto kProject = matvec_kernels<ProjectArgs>("project_one", "project_few");

/// A hyper-connection read is two kernels. A stream's norm is one scalar, so the first multiplies the streams as they
/// are, in slices, and sums their squares on the side; the second scales and adds the slices' products.
struct HyperArgs {
  static constexpr int kSlicesPerStream = 2;

  HyperRead op;
  Codebook down_codebook;
  Codebook up_codebook;
  Codebook inject_codebook;
  float* partials;  // [rows, slices, partial_floats]: down, then inject, then the sum of squares

  VARVE_INLINE int slices() const { return op.residual.streams * kSlicesPerStream; }
  VARVE_INLINE int inject_at() const { return op.weights.down.rows; }
  VARVE_INLINE int squares_at() const { return inject_at() + kMaxStreams; }
  VARVE_INLINE int partial_floats() const { return squares_at() + 4; }
  VARVE_INLINE float* partial(int row, int slice) const {
    return partials + (row * slices() + slice) * partial_floats();
  }
};
/// Grid: the tiles of `down`, those of `inject` and a block for the squares; by slices; by groups of rows.
inline constexpr auto kHyperDown = matvec_kernels<HyperArgs>("hyper_down_one", "hyper_down_few");
/// Grid: 16 columns of every stream, and a block for the stream weights; by groups of rows.
inline constexpr auto kHyperUp = matvec_kernels<HyperArgs>("hyper_up_one", "hyper_up_few");

}  // namespace varve::gpu
