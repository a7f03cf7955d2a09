// The likeliest tokens of each of a block drafter's rows.

#include "gpu/kernels/block_draft.h"
#include "gpu/kernels/sample_parts.h"

namespace varve::gpu {
namespace {

/// Lane i gets the warp's ith highest key, up to kCandidates.
template <int kCount>
VARVE_DEVICE RankKey highest_keys(const RankKey (&keys)[kCount]) {
  RankKey own = 0, last = ~RankKey{0};
  for (int place = 0; place < kCandidates; ++place) {
    RankKey next = 0;
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) next = maximum(next, keys[i] < last ? keys[i] : 0);
    last = reduce_lanes(next, Higher{});
    if (lane_index() == place) own = last;
  }
  return own;
}

}  // namespace

VARVE_KERNEL(sift_candidates, kSiftCandidates) {
  release_next();
  await_previous();
  const size_t row = block_y();
  RankKey keys[kSieveLaneItems];
  VARVE_UNROLL
  for (int i = 0; i < kSieveLaneItems; ++i) {
    const int item = block_x() * kSieveItems + i * kDraftThreads + thread_index();
    const size_t at = row * args.items + minimum(item, args.items - 1);
    const RankKey key = args.keys != nullptr ? args.keys[at] : key_of(args.op.logits[at], item);
    keys[i] = item < args.items ? key : 0;
  }
  RankKey* of_warps = shared_memory<RankKey>();
  const RankKey of_warp = highest_keys(keys);
  if (lane_index() < kCandidates) of_warps[warp_index() * kCandidates + lane_index()] = of_warp;
  block_barrier();
  if (warp_index() > 0) return;

  RankKey finalists[kDraftWarps * kCandidates / kWarpLanes];
  VARVE_UNROLL
  for (int i = 0; i < kDraftWarps * kCandidates / kWarpLanes; ++i)
    finalists[i] = of_warps[i * kWarpLanes + lane_index()];
  const RankKey key = highest_keys(finalists);
  if (lane_index() >= kCandidates) return;
  const size_t at = (row * grid_x() + block_x()) * kCandidates + lane_index();
  if (grid_x() > 1) {
    args.kept[at] = key;
  } else {
    args.op.out[at] = {key != 0 ? token_of(key) : DraftCandidate::kNone, score_of(key)};
  }
}

}  // namespace varve::gpu
