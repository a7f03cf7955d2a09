#include "gpu/launch/attention.h"

#include <algorithm>

#include "gpu/kernels/attention.h"
#include "gpu/kernels/indexer.h"
#include "gpu/launch/hot_blocks.h"
#include "ops/device.h"

namespace varve::gpu {
namespace {

/// Rows are scored in slices whose scores take no more than this.
constexpr std::size_t kScoreScratchBytes = std::size_t{64} << 20;

void check_layout(const Batch& batch, const KvLayout& kv) {
  require(kv.type != KvType::kF32, "a card keeps keys and values as halves or codes");
  if (batch.rotary_dims % 8 != 0 || batch.rotary_dims < 8 || batch.rotary_dims > kIndexHeadSize) {
    fail(
        "This model rotates {} dimensions of a head; a graphics card needs a multiple of 8 up to {}. Use --device cpu.",
        batch.rotary_dims, kIndexHeadSize);
  }
}

/// The most runs of up to `limit` tokens that `rows` consecutive rows can make, given that none spans two segments.
int most_runs(const Batch& batch, int rows, int limit) {
  return std::min(rows, (rows + batch.segment_count * (limit - 1)) / limit);
}

/// Into how many parts to cut each of `jobs` so that they fill the card.
int parts_to_fill(const CardInfo& card, int blocks_per_unit, int jobs, int most) {
  return std::clamp(card.compute_units * blocks_per_unit / jobs, 1, most);
}

struct TileKernel {
  const Kernel<AttendArgs>& kernel;
  std::size_t shared_bytes;
  int tokens;  // of a tile
};

TileKernel dense_kernel(const Attend& op) {
  return {op.kv.type == KvType::kInt8 ? kAttendDenseCodes : kAttendDense, sizeof(DenseShared),
          kDenseQueries / (op.heads / op.kv.kv_heads)};
}

bool suits_dense_kernel(const Attend& op) {
  return op.kv.head_size == kAttentionHeadSize && op.batch.rows > kNarrowRows;
}

template <int kSize>
TileKernel tile_kernel(const AttendKernels<kSize>& kernels, const Attend& op) {
  const bool codes = op.kv.type == KvType::kInt8, selects = op.blocks != nullptr;
  const int group = op.heads / op.kv.kv_heads;
  if (!selects && suits_dense_kernel(op)) return dense_kernel(op);
  return {codes ? kernels.int8_tile : kernels.tile, sizeof(AttendShared<kSize>), selects ? 1 : kTileQueries / group};
}

/// The most that a token reads. Up to there, its selection leaves nothing out.
int budget_positions(const Attend& op) { return (op.budget + 1) * kBlockTokens - 1; }

/// Attends for the tokens whose selection leaves nothing out, if they are enough to fill the card with dense tiles.
/// Returns the first position that remains.
int attend_within_budget(Queue& queue, AttendArgs args) {
  const Attend& op = args.op;
  const TileKernel dense = dense_kernel(op);
  const int tokens = budget_positions(op) - (op.batch.context_bound - op.batch.rows);
  if (!suits_dense_kernel(op) || tokens / dense.tokens * op.kv.kv_heads < queue.card().compute_units) return 0;
  args.tile_tokens = dense.tokens;
  args.end_position = budget_positions(op);
  queue.launch(dense.kernel, {most_runs(op.batch, op.batch.rows, dense.tokens), op.kv.kv_heads, args.splits},
               dense.shared_bytes, args);
  return args.end_position;
}

template <int kSize>
void attend_with(Queue& queue, const AttendKernels<kSize>& kernels, const Attend& op, HotBlocks* hot) {
  const int rows = op.batch.rows;
  const int kv_heads = op.kv.kv_heads;
  const int group = op.heads / kv_heads;
  if (group > kTileQueries) {
    fail("This model has {} query heads to a KV head; a graphics card takes up to {}. Use --device cpu.", group,
         kTileQueries);
  }
  queue.launch(kernels.store, {ceil_div(rows * kv_heads, kStoreKvWarps)}, 0, op);
  if (op.out == nullptr) return;

  const TileKernel tile = tile_kernel(kernels, op);
  const bool selects = op.blocks != nullptr;
  const int tiles = most_runs(op.batch, rows, tile.tokens);
  const int most_positions = selects ? std::min(op.batch.context_bound, budget_positions(op)) : op.batch.context_bound;
  // A split of less than two steps would save less than it costs to merge.
  const int most_splits = std::min(kMaxAttendSplits, ceil_div(most_positions, 2 * kStepPositions));
  const int splits = parts_to_fill(queue.card(), tile.kernel.blocks_per_unit, tiles * kv_heads, most_splits);

  const Arena::Scope scope(queue.scratch());
  AttendArgs args{op, tile.tokens, splits, nullptr, nullptr};
  if (splits > 1) {
    const std::size_t partials = static_cast<std::size_t>(rows) * op.heads * splits;
    args.split_outputs = queue.scratch().take<float>(partials * kSize);
    args.split_weights = queue.scratch().take<float>(partials);
  }
  const auto launch_tiles = [&](const Attend& some_rows) {
    args.op = some_rows;
    queue.launch(tile.kernel, {tiles, kv_heads, splits}, tile.shared_bytes, args);
  };
  if (hot != nullptr && selects) {
    hot->attend(op, launch_tiles);
  } else {
    if (selects) args.first_position = attend_within_budget(queue, args);
    launch_tiles(op);
  }
  if (splits == 1) return;
  args.int8_out = queue.int8_copy().promise(op.out, rows, op.heads * kSize);
  queue.launch(kernels.merge, {rows * op.heads}, sizeof(float) * kMaxAttendSplits, args);
}

}  // namespace

void select_blocks(Queue& queue, const SelectBlocks& op) {
  check_layout(op.batch, op.kv);
  if (op.heads > kMaxIndexHeads) {
    fail("This model's indexer has {} heads; a graphics card takes up to {}. Use --device cpu.", op.heads,
         kMaxIndexHeads);
  }
  if (op.budget > kMaxBlockBudget) {
    fail("This model's indexer picks {} blocks; a graphics card takes up to {}. Use --device cpu.", op.budget,
         kMaxBlockBudget);
  }
  const int rows = op.batch.rows;
  const int most_blocks = op.batch.context_bound / kBlockTokens;
  if (most_blocks <= op.budget || op.blocks == nullptr) {
    queue.launch(kPrepareIndex, {rows}, 0, {op, nullptr});
    return;
  }

  const Arena::Scope scope(queue.scratch());
  const int pages = ceil_div(most_blocks, kPageBlocks);
  const int stride = round_up(pages, kPickRun) * kPageBlocks;
  const int slice_runs = std::max(1, static_cast<int>(kScoreScratchBytes / (sizeof(float) * stride * kScoreTokens)));
  const int slice_rows = std::min(rows, slice_runs * kScoreTokens);
  Half* queries = queue.scratch().take<Half>(std::size_t{kIndexHeadSize} * op.heads * rows);
  float* scores = queue.scratch().take<float>(static_cast<std::size_t>(slice_rows) * stride);
  float* page_bests = queue.scratch().take<float>(static_cast<std::size_t>(slice_rows) * stride / kPageBlocks);

  queue.launch(kPrepareIndex, {rows}, 0, {op, queries});
  for (int first = 0; first < rows; first += slice_rows) {
    const int count = std::min(slice_rows, rows - first);
    const ScoreArgs args{op, first, first + count, stride, stub_offset(op.kv), queries, scores, page_bests};
    const int runs = most_runs(op.batch, count, kScoreTokens);
    // A recorded pass has this grid however short its context, so it is one wave at most.
    const int wave = queue.card().compute_units * kScoreBlocks.blocks_per_unit;
    const int most_parts = std::min(wave, ceil_div(pages, kScoreWarps));
    const int parts = parts_to_fill(queue.card(), 4 * kScoreBlocks.blocks_per_unit, runs, most_parts);
    queue.launch(kScoreBlocks, {parts, runs}, sizeof(ScoreShared), args);
    queue.launch(kPickBlocks, {count}, sizeof(PickShared), args);
  }
}

void attend(Queue& queue, const Attend& op, HotBlocks* hot) {
  check_layout(op.batch, op.kv);
  if (op.kv.head_size == 64) {
    attend_with(queue, kAttend64, op, hot);
  } else if (op.kv.head_size == 128) {
    attend_with(queue, kAttend128, op, hot);
  } else {
    require(op.kv.head_size == 256, "a head has 64, 128 or 256 values");
    attend_with(queue, kAttend256, op, hot);
  }
}

}  // namespace varve::gpu
