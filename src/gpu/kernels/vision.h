#pragma once

#include "gpu/kernel.h"
#include "ops/vision.h"

namespace varve::gpu {

inline constexpr int kPatchWarps = 8;
inline constexpr int kPatchThreads = kPatchWarps * kWarpLanes;

inline constexpr Kernel<CutPatches> kCutPatches{"cut_patches", kPatchThreads};   // a block a patch
inline constexpr Kernel<AddAndNorm> kAddAndNorm{"add_and_norm", kPatchThreads};  // a warp a row
inline constexpr Kernel<Gelu> kGelu{"gelu", kPatchThreads};                      // a block a row

/// Heads are padded with zeros to this size.
inline constexpr int kPatchHeadSize = 80;
inline constexpr int kPatchQueries = 16 * kPatchWarps;  // of a block
inline constexpr int kPatchStep = kPatchQueries / 2;    // it meets so many keys at a time

struct PatchAttentionArgs {
  AttendPatches op;
  Half* heads;  // [3, op.heads, patches, kPatchHeadSize], as attention meets them
  int32_t first_query;
};

struct alignas(16) PatchAttentionShared {
  static constexpr int kStride = kPatchHeadSize + 8;  // which puts consecutive rows in different banks

  /// A step's keys, and then its values. The second stage begins with the queries.
  Half stages[2][2 * kPatchStep][kStride];
};
static_assert(sizeof(PatchAttentionShared) <= kPortableSharedBytes);

inline constexpr Kernel<PatchAttentionArgs> kPreparePatches{"prepare_patches", kPatchThreads};   // a block a patch
inline constexpr Kernel<PatchAttentionArgs> kAttendPatches{"attend_patches", kPatchThreads, 2};  // y is the head

}  // namespace varve::gpu
