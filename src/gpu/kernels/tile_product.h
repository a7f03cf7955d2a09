#pragma once

// A block's product of some tiles with a few input rows. The format is chosen at run time, so that one launch serves
// several matrices. Every thread does, in order:
//
//   TileProduct product(...)
//   product.prefetch()                   if the weights are known before await_previous()
//   fetch_input(...) or put_input(...)
//   product.multiply(...)
//
// With few rows a card's schedulers are as busy as its memory, so every instruction here shows in the time.

#include "gpu/kernels/chunk_product.h"
#include "gpu/kernels/quantise.h"

namespace varve::gpu {

VARVE_DEVICE void fetch_codebook(const Tiling& tiling) {
  fetch_codebook(tiling.weights.codebook, shared_memory<uint32_t>(), block_threads());
}

/// Starts copying `rows` rows to the block's input, from `first` on. `source(i)` names the ith in the tiling's input.
template <class Source>
VARVE_DEVICE void fetch_input(const Tiling& tiling, int first, int rows, Source source) {
  const int warps = block_threads() / kWarpLanes / kQuadRows, row = warp_index() % kQuadRows;
  if (row >= rows || warp_index() >= warps * kQuadRows) return;
  const uint8_t* from = tiling.input.bytes + source(row) * tiling.input.stride;
  uint8_t* to = shared_at(tiling.input_at + (first + row) * tiling.input_stride);
  VARVE_NO_UNROLL
  for (int offset = 16 * (warp_index() / kQuadRows * kWarpLanes + lane_index()); offset < tiling.input_bytes;
       offset += 16 * kWarpLanes * warps) {
    copy_async_16(to + offset, from + offset);
  }
}

/// For an input that is computed on the way. A whole warp calls it, and may run past the input's `columns`.
template <class Formats>
VARVE_DEVICE void put_input(const Tiling& tiling, int columns, int row, int column, Float4 values) {
  uint8_t* to = shared_at(tiling.input_at + row * tiling.input_stride);
  if (Formats::kMayBeQuantised && tiling.quantised()) {
    return store_int8({reinterpret_cast<Int8Pair*>(to), columns}, 0, column, values);
  }
  if (column < columns) store4(reinterpret_cast<float*>(to) + column, values);
}

/// Consecutive tiles that consecutive warps share.
struct TileRange {
  const uint8_t* weights;  // of the matrix, from its first column that counts
  int first_tile;
  int tiles;
  int warp;  // this one, counted from the first of them; those past the last do nothing
  int warps;
};

/// Where a lane's results go. They are for input row lane_index() % kQuadRows of each quad.
struct ProductOutput {
  float* row;  // of the first quad
  int quads;   // that have such a row
  int quad_stride = 0;
  bool adds = false;  // to what is there
};

template <class Formats>
class TileProduct {
  using Post = WarpPost<Formats::kQuads>;
  using Sums = QuadSums<Formats::kQuads>;

 public:
  /// `warp` is uniform_warp().
  VARVE_DEVICE TileProduct(const Tiling& tiling, const TileRange& range, int warp)
      : tiling_(tiling),
        post_(reinterpret_cast<Post*>(shared_at(tiling.posts_at)) + warp),
        ring_(tiling.rings_at + warp * tiling.ring_bytes()) {
    prepare_runs(post_->arrived, tiling.ring_chunks);
    const int all = uniform(range.tiles * tiling.tile_chunks);
    run_ = uniform(quotient(all + range.warps - 1, range.warps));
    const int begin = uniform(range.warp) * run_, tile = uniform(quotient(begin, tiling.tile_chunks));
    tile_ = range.first_tile + tile;
    chunk_ = next_chunk_ = begin - tile * tiling.tile_chunks;
    left_ = unfetched_ = minimum(run_, all - begin);
    next_ = range.weights + static_cast<size_t>(tile_) * tiling.weights.matrix.tile_bytes + chunk_ * tiling.chunk_bytes;
  }

  /// Fills the ring a chunk at a time: every load of the kernel that still runs would wait behind a flood.
  VARVE_DEVICE void prefetch() {
    VARVE_NO_UNROLL
    for (; fetched_ < tiling_.ring_chunks; ++fetched_) {
      if (fetched_ > 0 && unfetched_ > 0) await_run<0>(post_->arrived + fetched_ - 1, 0);
      fetch<kMaxChunkBytes>(fetched_, tiling_.chunk_bytes);
      commit_copies();
    }
  }

  /// Starts the first chunk on its way before the input, if prefetch() has not.
  VARVE_DEVICE void fetch_first() {
    if (fetched_ == 0) fetch<kMaxChunkBytes>(fetched_++, tiling_.chunk_bytes);
  }

  /// This warp's input is `rows` rows from `first_row` on. Results are stored when it returns, with no barrier after.
  VARVE_DEVICE void multiply(int first_row, int rows, const ProductOutput& output) {
    VARVE_NO_UNROLL
    for (int i = 0; i < tiling_.ring_chunks; ++i) {
      if (i >= fetched_) fetch<kMaxChunkBytes>(i, tiling_.chunk_bytes);
      commit_copies();
    }
    tiling_.ring_chunks == 2 ? wait_copies<1>() : wait_copies<2>();
    block_barrier();

    // Of a tile that several warps share, the first stores the results, and the others hand it theirs.
    const auto handed = [](Post* post, int quad) -> Float2& {
      return *reinterpret_cast<Float2*>(post->handed[quad][lane_index()]);
    };
    Sums sums{};
    int lacking = 0;
    VARVE_NO_UNROLL
    while (left_ > 0) {
      const bool starts = chunk_ == 0;
      sums = multiply_tile({static_cast<unsigned>(tiling_.input_at + first_row * tiling_.input_stride),
                            static_cast<unsigned>(tiling_.input_stride), rows});
      if (!starts) {
        VARVE_UNROLL
        for (int quad = 0; quad < Formats::kQuads; ++quad) handed(post_, quad) = sums.of_quad[quad];
      } else if (chunk_ == tiling_.tile_chunks) {
        store(output, sums);
      } else {
        lacking = tiling_.tile_chunks - chunk_;
        break;
      }
      ++tile_;
      chunk_ = 0;
    }
    block_barrier();
    if (lacking == 0) return;
    for (Post* post = post_ + 1; lacking > 0; lacking -= run_, ++post) {
      VARVE_UNROLL
      for (int quad = 0; quad < Formats::kQuads; ++quad) {
        const Float2 own = sums.of_quad[quad], more = handed(post, quad);
        sums.of_quad[quad] = {own.x + more.x, own.y + more.y};
      }
    }
    store(output, sums);
  }

 private:
  /// Nothing, once the run is at its end. `bytes` are those of a whole chunk.
  template <int kMostBytes, bool kAlwaysWhole = false>
  VARVE_DEVICE void fetch(int place, int bytes) {
    const bool last = ++next_chunk_ == tiling_.tile_chunks;
    if (unfetched_-- > 0) {
      copy_run_async<kMostBytes>(shared_at(ring_ + place * bytes), next_,
                                 !kAlwaysWhole && last ? tiling_.last_bytes : bytes, post_->arrived + place);
    }
    next_ += static_cast<unsigned>(last ? tiling_.last_step : bytes);
    if (last) next_chunk_ = 0;
  }

  /// Goes on to the end of the tile or of the run.
  VARVE_DEVICE Sums multiply_tile(const SharedInput& input) {
    const int end = minimum(tiling_.tile_chunks, chunk_ + left_);
    const unsigned lane = kept(lane_index());
    left_ -= end - chunk_;
    Sums sums{};
    Formats::with_chunks(tiling_.weights.matrix.type, [&](auto kind) {
      using Chunks = typename decltype(kind)::Chunks;
      Chunks chunks(input, lane % kWarpLanes);
      VARVE_NO_UNROLL
      do {
        await_run<Chunks::kRing - 1>(post_->arrived + place_, lap_);
        chunks.add(ring_ + place_ * Chunks::kBytes,
                   chunk_ + 1 == tiling_.tile_chunks ? tiling_.last_groups : Chunks::kGroups,
                   chunk_ * Chunks::kInputBytes);
        warp_barrier();
        fetch<Chunks::kBytes, Chunks::kAlwaysWhole>(place_, Chunks::kBytes);
        commit_copies();
        if (++place_ == Chunks::kRing) place_ = 0, ++lap_;
      } while (++chunk_ < end);
      chunks.total(sums);
    });
    return sums;
  }

  VARVE_DEVICE void store(const ProductOutput& output, const Sums& all) const {
    const bool neighbours = Formats::kMayBeQuantised && tiling_.quantised();
    const int pair = lane_index() / 4, length = tiling_.weights.matrix.rows;
    const int first = tile_ * kTileRows + (neighbours ? 2 * pair : pair), second = first + (neighbours ? 1 : 8);
    VARVE_UNROLL
    for (int quad = 0; quad < Formats::kQuads; ++quad) {
      const Float2 sums = all.of_quad[quad];
      const int end = quad < output.quads ? length : 0;
      float* row = output.row + quad * output.quad_stride;
      if (first < end) row[first] = output.adds ? row[first] + sums.x : sums.x;
      if (second < end) row[second] = output.adds ? row[second] + sums.y : sums.y;
    }
  }

  const Tiling& tiling_;
  Post* post_;
  int ring_;  // in shared memory
  int run_;   // chunks of each warp

  // What is to be multiplied next, and to be fetched next.
  int tile_;
  int chunk_;
  int left_;
  int place_ = 0;  // in the ring
  int lap_ = 0;
  const uint8_t* next_;
  int next_chunk_;
  int unfetched_;
  int fetched_ = 0;
};

}  // namespace varve::gpu
