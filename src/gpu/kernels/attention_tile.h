#pragma once

// A block's queries: what they read, and how they get into shared memory and their results out.

#include "gpu/kernels/attention_fetch.h"
#include "gpu/kernels/rotated_head.h"
#include "gpu/kernels/token_run.h"

namespace varve::gpu {

/// This block's. Later tokens have more to read, so they go first.
VARVE_DEVICE TokenRun own_tokens(const AttendArgs& args) {
  TokenRun run = find_run(args.op.batch, 0, args.op.batch.rows, args.tile_tokens, grid_x() - 1 - block_x());
  const bool taken = run.first_position >= args.first_position && run.first_position < args.end_position;
  run.rows = taken ? minimum(run.rows, args.end_position - run.first_position) : 0;
  return run;
}

VARVE_DEVICE int split_length(const AttendArgs& args, int positions) {
  return round_up(ceil_div(positions, args.splits), kStepPositions);
}

VARVE_DEVICE const float* query_of(const Attend& op, int row_head) {
  return op.queries_gates + static_cast<size_t>(row_head) * op.query_stride();
}
template <int kSize>
VARVE_DEVICE const float* gate_of(const Attend& op, int row_head) {
  return query_of(op, row_head) + kSize;
}

/// Which head of which token each query of a tile is.
class QueryTile {
 public:
  VARVE_DEVICE QueryTile(const Attend& op, const TokenRun& run, int kv_head)
      : heads_(op.heads), group_(op.heads / op.kv.kv_heads), size_(run.rows * group_) {
    first_ = run.first_row * heads_ + kv_head * group_;
  }

  VARVE_DEVICE bool has(int query) const { return query < size_; }
  // Queries that the tile does not have stand in for its last.
  VARVE_DEVICE int token(int query) const { return minimum(query, size_ - 1) / group_; }
  /// row * heads + head.
  VARVE_DEVICE int row_head(int query) const {
    return first_ + minimum(query, size_ - 1) + token(query) * (heads_ - group_);
  }

 private:
  int heads_;
  int group_;
  int size_;
  int first_;
};

/// What a tile reads, as a list: the positions of the selected blocks, then the tail. Without a selection, all of it is
/// tail. Each token after the first reads one item more.
class PositionList {
 public:
  VARVE_DEVICE PositionList(const Attend& op, const TokenRun& run) : pages_(run.pages) {
    if (op.blocks != nullptr) {
      blocks_ = op.blocks + run.first_row * op.budget;
      selected_ = minimum(op.budget, whole_blocks(run.first_position));
      skipped_ = whole_blocks(run.first_position) - selected_;
    }
    first_length_ = run.first_position + 1 - skipped_ * kBlockTokens;
    length_ = first_length_ + run.rows - 1;
  }

  VARVE_DEVICE int length() const { return length_; }
  VARVE_DEVICE int length_for(int token) const { return first_length_ + token; }

  /// The keys of the block that starts at `item`, as far as `end`. Past the end of the list, those of any block.
  VARVE_DEVICE BlockPlace keys_at(const KvLayout& kv, int kv_head, int item, int end) const {
    const int entry = item / kBlockTokens;
    const unsigned block = entry < selected_ ? blocks_[entry] : item < length_ ? entry + skipped_ : 0;
    const uint8_t* head = pages_[block / kPageBlocks] + kv.keys(kv_head);
    const int token = static_cast<int>(block % kPageBlocks * kBlockTokens);
    return {head + kv.entry(token), head + kv.scale(token, 0), end - item};
  }

 private:
  uint8_t* const* pages_;
  const int32_t* blocks_ = nullptr;
  int selected_ = 0;
  int skipped_ = 0;  // blocks
  int first_length_;
  int length_;
};

/// Each warp puts kCount of the tile's queries, counting from `first`, into their rows of `to`.
template <int kSize, int kCount, int kStride>
VARVE_DEVICE void prepare_queries(Half (*to)[kStride], const Attend& op, const QueryTile& tile, int first_row,
                                  int first) {
  first += warp_index() * kCount;
  const auto prepare = [&](auto& heads) {
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      heads[i].load(PlainHead{query_of(op, tile.row_head(first + i))}, op.query_norm,
                    op.batch.rotary + (first_row + tile.token(first + i)) * op.batch.rotary_dims, op.batch.rotary_dims);
    }
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) heads[i].store(to[first + i], op.epsilon, kScoreScale<kSize>);
  };
  if (op.query_norm != nullptr) {
    RotatedHead<kSize, true> heads[kCount];
    prepare(heads);
  } else {
    RotatedHead<kSize, false> heads[kCount];
    prepare(heads);
  }
}

/// Of 16 queries: some dimensions of the op's output, gated, or of this block's split.
template <int kSize, int kSlices>
VARVE_DEVICE void store_sums(const AttendArgs& args, const QueryTile& tile, int first_query, int first_dimension,
                             Accumulator (&sums)[kSlices]) {
  const bool whole = args.splits == 1;
  if (whole && args.op.gated) {
    VARVE_UNROLL
    for (int j = 0; j < 8; ++j) {
      const float* gate = gate_of<kSize>(args.op, tile.row_head(first_query + accumulator_row(j))) + first_dimension +
                          accumulator_column(j);
      VARVE_UNROLL
      for (int n = 0; n < kSlices; ++n) sums[n].v[j] *= sigmoid(gate[16 * n]);
    }
  }
  float* out = (whole ? args.op.out : args.split_outputs) + block_z() * kSize + first_dimension;
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) {
    const int query = first_query + accumulator_row(j);
    if (!tile.has(query)) continue;
    float* head = out + static_cast<size_t>(tile.row_head(query)) * args.splits * kSize + accumulator_column(j);
    VARVE_UNROLL
    for (int n = 0; n < kSlices; ++n) head[16 * n] = sums[n].v[j];
  }
}

}  // namespace varve::gpu
