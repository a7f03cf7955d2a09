// A block drafter's attention, over its own rows and a ring of cells.

#include "gpu/kernels/block_draft.h"
#include "gpu/kernels/quantise.h"
#include "gpu/kernels/rotated_head.h"
#include "gpu/kernels/row_softmax.h"

namespace varve::gpu {
namespace {

/// A warp stores rope(rms(head) * norm) * scale.
VARVE_DEVICE void store_rotated(Half* to, const float* head, const float* norm, const float* rotary, float epsilon,
                                float scale = 1) {
  RotatedHead<kCellHeadSize> rotated;
  rotated.load(PlainHead{head}, norm, rotary, kCellHeadSize);
  rotated.store(to, epsilon, scale);
}

VARVE_DEVICE void store_plain(Half* to, const float* head) {
  store4(to + 4 * lane_index(), load4(head + 4 * lane_index()));
}

/// Only the host writes it, so this may precede await_previous().
VARVE_DEVICE BlockContext context_of(const AttendBlocks& op, int block) {
  const BlockContext* context = op.contexts + block;
  return {as_global(load_constant(&context->ring)), load_constant(&context->first), load_constant(&context->end)};
}

VARVE_DEVICE int splits_in_use(const AttendBlocks& op, const BlockContext& context) {
  return AttendBlocksArgs::splits_for(context.end - op.first_seen(context, 0));
}

/// Some queries of one block and KV head, against one split.
class Split {
 public:
  VARVE_DEVICE Split(const AttendBlocksArgs& args, const BlockContext& context)
      : args_(args),
        op_(args.op),
        shared_(*shared_memory<SplitShared>()),
        context_(context),
        kv_head_(block_y() / args.tiles()),
        first_query_(block_y() % args.tiles() * kSplitQueries),
        first_row_(block_z() * op_.rows.length),
        first_position_(context.end - block_x() * kSplitEntries) {}

  VARVE_DEVICE void fetch_cells() const {
    constexpr int kPieceHalves = 8, kPieces = kCellHeadSize / kPieceHalves;
    const int first = op_.first_seen(context_, 0), column = thread_index() % kPieces * kPieceHalves;
    for (int entry = thread_index() / kPieces; entry < kSplitEntries; entry += kDraftThreads / kPieces) {
      const bool valid = first_position_ + entry >= first;
      const int position = valid ? first_position_ + entry : first;
      const Half* piece = context_.ring + column;
      copy_async_16(&shared_.keys[entry][column], piece + op_.ring.key(op_.layer, kv_head_, position), valid);
      copy_async_16(&shared_.values[entry][column], piece + op_.ring.value(op_.layer, kv_head_, position), valid);
    }
  }

  VARVE_DEVICE void make_own_entries() const {
    for (int entry = warp_index(); entry < kSplitEntries; entry += kDraftWarps) {
      if (entry >= op_.rows.length) {
        store4(&shared_.keys[entry][4 * lane_index()], {});
        store4(&shared_.values[entry][4 * lane_index()], {});
        continue;
      }
      const int row = first_row_ + entry, at = (row * op_.ring.kv_heads + kv_head_) * kCellHeadSize;
      store_rotated(shared_.keys[entry], op_.keys + at, op_.key_norm, op_.rotary + row * kCellHeadSize, op_.epsilon);
      store_plain(shared_.values[entry], op_.values + at);
    }
  }

  VARVE_DEVICE void make_queries() const {
    constexpr int kWarpQueries = kSplitQueries / kDraftWarps;
    RotatedHead<kCellHeadSize> heads[kWarpQueries];
    VARVE_UNROLL
    for (int i = 0; i < kWarpQueries; ++i) {
      const int query = warp_index() * kWarpQueries + i;
      heads[i].load(PlainHead{op_.queries + row_head(query) * kCellHeadSize}, op_.query_norm,
                    op_.rotary + (first_row_ + row_in_block(query)) * kCellHeadSize, kCellHeadSize);
    }
    VARVE_UNROLL
    for (int i = 0; i < kWarpQueries; ++i) {
      heads[i].store(shared_.queries[warp_index() * kWarpQueries + i], op_.epsilon, kScoreScale<kCellHeadSize>);
    }
  }

  /// A warp takes 16 queries and 16 entries.
  VARVE_DEVICE void score() const {
    const int query = warp_index() / kWarpColumns * 16, entry = warp_index() % kWarpColumns * 16;
    Accumulator sum{};
    VARVE_UNROLL
    for (int k = 0; k < kCellHeadSize; k += 16) {
      multiply_add(sum, load_a(&shared_.queries[query][k], SplitShared::kHeadStride),
                   load_b(&shared_.keys[entry][k], SplitShared::kHeadStride));
    }
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) shared_.scores[query + accumulator_row(j)][entry + accumulator_column(j)] = sum.v[j];
  }

  /// Eight neighbouring lanes take a query.
  VARVE_DEVICE void weigh() const {
    constexpr int kLanes = kDraftThreads / kSplitQueries, kEach = kSplitEntries / kLanes;
    const int query = thread_index() / kLanes, lane = thread_index() % kLanes;
    const int begin = block_x() == 0 ? 0 : op_.first_seen(context_, row_in_block(query)) - first_position_;
    const int end = block_x() == 0 ? op_.rows.length : kSplitEntries;
    const auto seen = [&](int i) { return i * kLanes + lane >= begin && i * kLanes + lane < end; };

    float scores[kEach], highest = kNoScore, sum = 0;
    VARVE_UNROLL
    for (int i = 0; i < kEach; ++i) {
      scores[i] = seen(i) ? shared_.scores[query][i * kLanes + lane] : kNoScore;
      highest = maximum(highest, scores[i]);
    }
    highest = lanes_max<kLanes>(highest);
    VARVE_UNROLL
    for (int i = 0; i < kEach; ++i) sum += scores[i] = seen(i) ? exponential(scores[i] - highest) : 0.0f;
    sum = maximum(lanes_sum<kLanes>(sum), 1.0f);  // it is less only if nothing was seen
    const float factor = reciprocal(sum);
    VARVE_UNROLL
    for (int i = 0; i < kEach; ++i) shared_.weights[query][i * kLanes + lane] = {float_to_half(scores[i] * factor)};
    if (lane == 0 && has(query)) args_.split_weights[result_of(query)] = highest + logarithm(sum);
  }

  /// A warp takes 16 queries and 32 dimensions.
  VARVE_DEVICE void mix() const {
    const int first = warp_index() / kWarpColumns * 16, dimension = warp_index() % kWarpColumns * 32;
    Accumulator sums[2] = {};
    VARVE_UNROLL
    for (int k = 0; k < kSplitEntries; k += 16) {
      const FragmentA weights = load_a(&shared_.weights[first][k], SplitShared::kEntryStride);
      VARVE_UNROLL
      for (int n = 0; n < 2; ++n) {
        multiply_add(sums[n], weights,
                     load_b_transposed(&shared_.values[k][dimension + 16 * n], SplitShared::kHeadStride));
      }
    }
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const int query = first + accumulator_row(j);
      if (!has(query)) continue;
      float* out = args_.split_outputs + result_of(query) * kCellHeadSize + dimension + accumulator_column(j);
      VARVE_UNROLL
      for (int n = 0; n < 2; ++n) out[16 * n] = sums[n].v[j];
    }
  }

 private:
  static constexpr int kWarpColumns = kSplitEntries / 16;
  static_assert(kDraftWarps == kSplitQueries / 16 * kWarpColumns && kCellHeadSize == 32 * kWarpColumns);

  VARVE_DEVICE int queries() const { return op_.rows.length * args_.group(); }
  VARVE_DEVICE bool has(int query) const { return first_query_ + query < queries(); }
  /// Queries that the block does not have stand in for its last.
  VARVE_DEVICE int index_of(int query) const { return minimum(first_query_ + query, queries() - 1); }
  VARVE_DEVICE int row_in_block(int query) const { return index_of(query) / args_.group(); }
  VARVE_DEVICE int row_head(int query) const {
    return (first_row_ + row_in_block(query)) * op_.heads + kv_head_ * args_.group() + index_of(query) % args_.group();
  }
  VARVE_DEVICE size_t result_of(int query) const { return static_cast<size_t>(row_head(query)) * grid_x() + block_x(); }

  const AttendBlocksArgs& args_;
  const AttendBlocks& op_;
  SplitShared& shared_;
  BlockContext context_;
  int kv_head_;
  int first_query_;
  int first_row_;
  int first_position_;  // of its entries, if they are cells
};

}  // namespace

VARVE_KERNEL(store_cells, kStoreCells) {
  release_next();
  await_previous();
  const int head = block_x() * kDraftWarps + warp_index(), row = block_y(), layer = block_z();
  if (head >= args.ring.kv_heads) return;
  const CellPlace place = args.places[row];
  const size_t at = (static_cast<size_t>(layer * args.rows + row) * args.ring.kv_heads + head) * kCellHeadSize;
  store_rotated(place.ring + args.ring.key(layer, head, place.position), args.keys + at,
                args.key_norms + layer * kCellHeadSize, args.rotary + row * kCellHeadSize, args.epsilon);
  store_plain(place.ring + args.ring.value(layer, head, place.position), args.values + at);
}

VARVE_KERNEL(attend_cells, kAttendCells) {
  release_next();
  const BlockContext context = context_of(args.op, block_z());
  await_previous();
  if (block_x() >= splits_in_use(args.op, context)) return;
  const Split split(args, context);
  if (block_x() == 0) {
    split.make_own_entries();
  } else {
    split.fetch_cells();
  }
  commit_copies();
  split.make_queries();
  wait_copies<0>();
  block_barrier();
  split.score();
  block_barrier();
  split.weigh();
  block_barrier();
  split.mix();
}

// A softmax over the splits.
VARVE_KERNEL(merge_cells, kMergeCells) {
  release_next();
  const AttendBlocks& op = args.op;
  const int head = block_x(), row = block_y(), row_head = row * op.heads + head;
  const int splits = splits_in_use(op, context_of(op, row / op.rows.length));
  await_previous();
  const size_t first = static_cast<size_t>(row_head) * args.splits();
  const float* logarithms = args.split_weights + first;
  float highest = kNoScore;
  for (int i = lane_index(); i < splits; i += kWarpLanes) highest = maximum(highest, logarithms[i]);
  highest = warp_max(highest);

  Float4 sum{};
  float total = 0;
  for (int i = warp_index(); i < splits; i += kDraftWarps) {
    const float weight = exponential(logarithms[i] - highest);
    sum = sum + load4(args.split_outputs + (first + i) * kCellHeadSize + 4 * lane_index()) * weight;
    total += weight;
  }
  MergeShared& shared = *shared_memory<MergeShared>();
  store4(&shared.sums[warp_index()][4 * lane_index()], sum);
  if (lane_index() == 0) shared.totals[warp_index()] = total;
  block_barrier();
  if (warp_index() > 0) return;

  VARVE_UNROLL
  for (int warp = 1; warp < kDraftWarps; ++warp) {
    sum = sum + load4(&shared.sums[warp][4 * lane_index()]);
    total += shared.totals[warp];
  }
  sum = sum * reciprocal(total);
  store4(op.out + row_head * kCellHeadSize + 4 * lane_index(), sum);
  store_int8(args.int8_out, row, head * kCellHeadSize + 4 * lane_index(), sum);
}

}  // namespace varve::gpu
