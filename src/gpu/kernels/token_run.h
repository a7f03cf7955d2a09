#pragma once

// Where a batch's tokens are in their sequences and pages.

#include "gpu/primitives.h"
#include "ops/attention.h"

namespace varve::gpu {

/// Consecutive rows of one segment. Only the host writes what locates them, so that may precede await_previous().
struct TokenRun {
  int first_row;
  int rows;
  int first_position;
  const Segment* segment;
  uint8_t* const* pages;
};

VARVE_DEVICE TokenRun token_run(const Segment* segment, int first_row, int rows) {
  const int position = load_constant(&segment->start) + first_row - load_constant(&segment->first_row);
  return {first_row, rows, position, segment, load_constant(&segment->pages)};
}

VARVE_DEVICE TokenRun single_token(const Batch& batch, int row) {
  return token_run(batch.segments + load_constant(batch.segment_of_row + row), row, 1);
}

/// Run number `index`, when each segment's part of rows [begin, end) is cut into runs of at most `limit`.
/// Past the last run, one without rows.
VARVE_DEVICE TokenRun find_run(const Batch& batch, int begin, int end, int limit, int index) {
  for (const Segment* segment = batch.segments; segment < batch.segments + batch.segment_count; ++segment) {
    const int segment_row = load_constant(&segment->first_row);
    const int first = maximum(begin, segment_row);
    const int rows = maximum(0, minimum(end, segment_row + load_constant(&segment->rows)) - first);
    if (index * limit < rows) return token_run(segment, first + index * limit, minimum(limit, rows - index * limit));
    index -= ceil_div(rows, limit);
  }
  return {};
}

VARVE_DEVICE int whole_blocks(int position) { return (position + 1) / kBlockTokens; }

/// `kv`, with what a kernel knows of it made constant.
template <int kSize>
VARVE_DEVICE KvLayout known_layout(const KvLayout& kv, KvType type) {
  return {kv.offset, type, kv.kv_heads, kSize};
}

}  // namespace varve::gpu
