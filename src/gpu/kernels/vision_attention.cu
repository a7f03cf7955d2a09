// Attention among an image's patches. A warp keeps 16 queries and their outputs in registers, while the block's keys
// and values pass through two stages in shared memory.

#include "gpu/kernels/row_softmax.h"
#include "gpu/kernels/vision.h"

namespace varve::gpu {
namespace {

enum Role { kQuery, kKey, kValue, kRoles };

constexpr int kStride = PatchAttentionShared::kStride;
constexpr int kSlices = kPatchHeadSize / 16;
constexpr int kParts = kPatchStep / 16;

/// `index` is role * heads + head.
VARVE_DEVICE Half* prepared_head(const PatchAttentionArgs& args, int index, int patch) {
  return args.heads + (static_cast<size_t>(index) * args.op.grid.patches() + patch) * kPatchHeadSize;
}

VARVE_DEVICE float prepared_value(const AttendPatches& op, int patch, int index, int i) {
  if (i >= op.head_size) return 0;
  const float* head = op.qkv + (static_cast<size_t>(patch) * kRoles * op.heads + index) * op.head_size;
  const float* bias = op.bias + index * op.head_size;
  const float own = head[i] + bias[i];
  if (index >= kValue * op.heads) return own;

  const int half = op.head_size / 2, partner = i < half ? i + half : i - half;
  const float* turn = op.turn(patch, minimum(i, partner));
  const float turned = own * turn[0] + (head[partner] + bias[partner]) * (i < half ? -turn[1] : turn[1]);
  return index < kKey * op.heads ? turned * inverse_square_root(static_cast<float>(op.head_size)) : turned;
}

/// Starts copying the block's head of kRows patches. Those past the last are zeros.
template <int kRows>
VARVE_DEVICE void fetch(const PatchAttentionArgs& args, Role role, int first, Half (*tile)[kStride]) {
  constexpr int kRowPieces = kPatchHeadSize / 8;
  const Half* from = prepared_head(args, role * args.op.heads + block_y(), first);
  const int pieces = (args.op.grid.patches() - first) * kRowPieces;
  VARVE_UNROLL
  for (int sweep = 0; sweep < kRows * kRowPieces; sweep += kPatchThreads) {
    const int piece = sweep + thread_index();
    if (piece < kRows * kRowPieces) {
      copy_async_16(&tile[piece / kRowPieces][piece % kRowPieces * 8], from + 8 * piece, piece < pieces);
    }
  }
}

VARVE_DEVICE void fetch_step(const PatchAttentionArgs& args, int first, Half (*stage)[kStride]) {
  fetch<kPatchStep>(args, kKey, first, stage);
  fetch<kPatchStep>(args, kValue, first, stage + kPatchStep);
  commit_copies();
}

VARVE_DEVICE void store_outputs(const AttendPatches& op, int first_patch, const Accumulator (&sums)[kSlices]) {
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    const int patch = first_patch + accumulator_row(j);
    if (patch >= op.grid.patches()) continue;
    float* head = op.out + static_cast<size_t>(patch) * op.stride + block_y() * op.head_size;
    VARVE_UNROLL
    for (int n = 0; n < kSlices; ++n) {
      const int column = 16 * n + accumulator_column(j);
      if (column < op.head_size) head[column] = sums[n].v[j];
    }
  }
}

}  // namespace

VARVE_KERNEL(prepare_patches, kPreparePatches) {
  release_next();
  await_previous();
  const AttendPatches& op = args.op;
  const int patch = block_x();
  for (int at = 2 * thread_index(); at < kRoles * op.heads * kPatchHeadSize; at += 2 * kPatchThreads) {
    const int index = at / kPatchHeadSize, i = at % kPatchHeadSize;
    *reinterpret_cast<uint32_t*>(prepared_head(args, index, patch) + i) =
        pack_halves(prepared_value(op, patch, index, i), prepared_value(op, patch, index, i + 1));
  }
  const int padding = op.heads * op.head_size + thread_index();
  if (padding < op.stride) op.out[static_cast<size_t>(patch) * op.stride + padding] = 0;
}

VARVE_KERNEL(attend_patches, kAttendPatches) {
  release_next();
  await_previous();
  auto& stages = shared_memory<PatchAttentionShared>()->stages;
  const int patches = args.op.grid.patches(), first_query = args.first_query + block_x() * kPatchQueries;

  fetch<kPatchQueries>(args, kQuery, first_query, stages[1]);
  fetch_step(args, 0, stages[0]);
  wait_copies<0>();
  block_barrier();
  FragmentA queries[kSlices];
  VARVE_UNROLL
  for (int k = 0; k < kSlices; ++k) queries[k] = load_a(&stages[1][16 * warp_index()][16 * k], kStride);

  RowSoftmax<kSlices> softmax;
  VARVE_NO_UNROLL
  for (int first = 0, stage = 0; first < patches; first += kPatchStep, stage ^= 1) {
    wait_copies<0>();
    block_barrier();
    const int left = patches - first;
    if (left > kPatchStep) fetch_step(args, first + kPatchStep, stages[stage ^ 1]);

    Accumulator scores[kParts] = {};
    VARVE_UNROLL
    for (int k = 0; k < kSlices; ++k) {
      VARVE_UNROLL
      for (int part = 0; part < kParts; ++part) {
        multiply_add(scores[part], queries[k], load_b(&stages[stage][16 * part][16 * k], kStride));
      }
    }
    if (left < kPatchStep) hide_scores(scores, [&](int /*j*/) { return left; });
    softmax.add(scores, stages[stage][kPatchStep], kStride);
  }
  softmax.finish();
  store_outputs(args.op, first_query + 16 * warp_index(), softmax.sums());
}

}  // namespace varve::gpu
