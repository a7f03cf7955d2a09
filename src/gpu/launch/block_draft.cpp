#include "gpu/launch/block_draft.h"

#include "gpu/kernels/block_draft.h"

namespace varve::gpu {

void CardBlockDraftOps::tap_residual(const TapResidual& op) {
  queue_.launch(kTapResidual, {ceil_div(op.residual.width, 4 * kDraftThreads), op.rows}, 0, op);
}

void CardBlockDraftOps::store_cells(const StoreCells& op) {
  queue_.launch(kStoreCells, {ceil_div(op.ring.kv_heads, kDraftWarps), op.rows, op.ring.layers}, 0, op);
}

void CardBlockDraftOps::convolve(const Convolve& op) {
  const int rows = op.rows.all(), width = op.convolution.width;
  queue_.launch(kConvolve, {ceil_div(width, 4 * kDraftThreads), rows}, 0,
                {op, queue_.int8_copy().promise(op.out, rows, width)});
}

void CardBlockDraftOps::convolved_read(const ConvolvedRead& op) {
  const int rows = op.rows.all();
  queue_.launch(kConvolvedRead, {rows}, kWarpLanes * sizeof(float),
                {op, queue_.int8_copy().promise(op.out, rows, op.pending.width)});
}

void CardBlockDraftOps::attend_blocks(const AttendBlocks& op) {
  require(op.rows.length <= kSplitEntries, "a block's own rows are one split");
  const Arena::Scope scope(queue_.scratch());
  const int rows = op.rows.all();
  AttendBlocksArgs args{.op = op};
  const std::size_t results = static_cast<std::size_t>(rows) * op.heads * args.splits();
  args.split_outputs = queue_.scratch().take<float>(results * kCellHeadSize);
  args.split_weights = queue_.scratch().take<float>(results);
  queue_.launch(kAttendCells, {args.splits(), op.ring.kv_heads * args.tiles(), op.rows.blocks}, sizeof(SplitShared),
                args);
  args.int8_out = queue_.int8_copy().promise(op.out, rows, op.heads * kCellHeadSize);
  queue_.launch(kMergeCells, {op.heads, rows}, sizeof(MergeShared), args);
}

void CardBlockDraftOps::find_candidates(const FindCandidates& op) {
  const Arena::Scope scope(queue_.scratch());
  for (SieveArgs args{op, op.vocabulary};;) {
    const int blocks = ceil_div(args.items, kSieveItems);
    args.kept = queue_.scratch().take<RankKey>(static_cast<std::size_t>(op.rows) * blocks * kCandidates);
    queue_.launch(kSiftCandidates, {blocks, op.rows}, sizeof(RankKey) * kDraftWarps * kCandidates, args);
    if (blocks == 1) return;
    args = {op, blocks * kCandidates, args.kept};
  }
}

}  // namespace varve::gpu
