#include "gpu/launch/vision.h"

#include <algorithm>

#include "gpu/kernels/vision.h"

namespace varve::gpu {

void CardVision::cut_patches(const CutPatches& op) { queue_.launch(kCutPatches, {op.grid.patches()}, 0, op); }

void CardVision::add_and_norm(const AddAndNorm& op) {
  queue_.launch(kAddAndNorm, {ceil_div(op.rows, kPatchWarps)}, 0, op);
}

void CardVision::gelu(const Gelu& op) { queue_.launch(kGelu, {op.rows}, 0, op); }

void CardVision::attend_patches(const AttendPatches& op) {
  if (op.head_size > kPatchHeadSize) {
    fail("This image encoder has heads of {}; a graphics card takes up to {}. Use --mmproj none, or --device cpu.",
         op.head_size, kPatchHeadSize);
  }
  const int patches = op.grid.patches();
  const Arena::Scope scope(queue_.scratch());
  PatchAttentionArgs args{op, queue_.scratch().take<Half>(std::size_t{3} * op.heads * patches * kPatchHeadSize)};
  queue_.launch(kPreparePatches, {patches}, 0, args);

  // Of a query and a key: 0.7 TFLOP, which no card needs a driver's time limit for.
  constexpr int kMostPairs = 1 << 27;
  const int most_blocks = std::max(1, kMostPairs / kPatchQueries / patches);
  for (; args.first_query < patches; args.first_query += most_blocks * kPatchQueries) {
    const int blocks = std::min(most_blocks, ceil_div(patches - args.first_query, kPatchQueries));
    queue_.launch(kAttendPatches, {blocks, op.heads}, sizeof(PatchAttentionShared), args);
  }
}

}  // namespace varve::gpu
