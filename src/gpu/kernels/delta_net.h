#pragma once

#include "gpu/kernel.h"
#include "gpu/kernels/operand.h"
#include "ops/delta_net.h"

namespace varve::gpu {

inline constexpr int kDeltaHistoryRows = kConvolutionTaps - 1;

// A narrow batch is one launch, token by token, in f32.

inline constexpr int kDeltaStepRows = 16;

/// A value head's view of a row.
struct alignas(16) DeltaRow {
  float parts[3][kDeltaHeadSize];  // q, k and v
  float decay;
  float beta;
};

/// A value head's convolution weights.
struct alignas(16) DeltaTaps {
  float parts[3][kDeltaHeadSize * kConvolutionTaps];
};

struct DeltaStepArgs {
  DeltaNet op;
  Int8Rows int8_out;
};

/// The whole op, for segments of up to kDeltaStepRows. The grid is (value heads, segments).
inline constexpr Kernel<DeltaStepArgs> kDeltaSteps{"delta_steps", 256, 2};
constexpr size_t delta_steps_shared_bytes(int rows) {
  return sizeof(DeltaTaps) + (2 * rows + kDeltaHistoryRows) * sizeof(DeltaRow);
}

// A wide batch is cut into chunks of 16 tokens, which go through the matrix units. With S the state before a chunk, and
// D[t][j] the product of the decays after token j up to token t:
//   delta = solve (V - lead * K S)          solve = D * (1 + beta * K K^T below the diagonal)^-1 diag(beta)
//   out   = lead * Q S + mix delta          mix   = D * Q K^T, on and below the diagonal
//   S'    = lead[15] S + K^T (tail * delta)
// Only products of decays appear, never their inverses, which could overflow. Operands are rounded to f16; S is not.

inline constexpr int kDeltaChunkRows = 16;
// Rows are padded so that they start in different banks.
inline constexpr int kDeltaKeyStride = kDeltaHeadSize + 8;
inline constexpr int kDeltaSquareStride = kDeltaChunkRows + 8;
inline constexpr int kDeltaValueStride = kDeltaHeadSize + 4;

/// A chunk of a key head: Q and K, each row of unit length, or zero past the segment's end.
struct alignas(16) DeltaKeyTiles {
  Half parts[2][kDeltaChunkRows][kDeltaKeyStride];
};

/// A chunk of a value head.
struct alignas(16) DeltaHeadTiles {
  Half solve[kDeltaChunkRows][kDeltaSquareStride];
  Half mix[kDeltaChunkRows][kDeltaSquareStride];
  float lead[kDeltaChunkRows];  // the decay from the chunk's start through token t
  float tail[kDeltaChunkRows];  // D[15][j]
};

/// Chunks are numbered so that a segment finds its own from its first row. A few numbers go unused.
VARVE_INLINE constexpr int delta_first_chunk(int first_row, int segment) {
  return first_row / kDeltaChunkRows + segment;
}

struct DeltaChunkArgs {
  DeltaNet op;
  DeltaKeyTiles* keys;    // [chunks, key heads]
  DeltaHeadTiles* heads;  // [chunks, value heads]
};

/// Makes the tiles, which do not depend on S. The grid is (chunks, key heads).
inline constexpr Kernel<DeltaChunkArgs> kDeltaPrepare{"delta_prepare", 128, 4};

struct DeltaPrepareShared {
  DeltaKeyTiles keys;
  float with_keys[2][kDeltaChunkRows][kDeltaChunkRows];  // Q K^T and K K^T
  float decay[kDeltaPrepare.threads];
  float beta[kDeltaPrepare.threads];
};

/// Carries S through a segment's chunks, and does the rest of the op. The grid is (value heads, segments).
inline constexpr Kernel<DeltaChunkArgs> kDeltaChunks{"delta_chunks", 512};
inline constexpr int kDeltaStages = 3;

struct DeltaChunksShared {
  DeltaKeyTiles keys[kDeltaStages];
  DeltaHeadTiles heads[kDeltaStages];
  float values[2][kDeltaChunkRows][kDeltaValueStride];
  float outputs[2][kDeltaChunkRows][kDeltaValueStride];
};

}  // namespace varve::gpu
