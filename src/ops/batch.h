#pragma once

#include "base/portable.h"

namespace varve {

inline constexpr int kPageTokens = 64;

/// A run of consecutive tokens of one sequence. Pointers are addresses on the device.
struct Segment {
  int32_t first_row;
  int32_t rows;
  int32_t start;  // tokens of the sequence before this run
  /// The recurrent state before and after the run. They never overlap, so a run can be undone and partly replayed.
  const uint8_t* state_in;
  uint8_t* state_out;
  /// Page i holds tokens [i * kPageTokens, (i + 1) * kPageTokens) for every attention layer on the device.
  /// Entries past the end of the sequence hold stale bytes, which may be NaN.
  uint8_t* const* pages;
  /// In a replay, of a run that is kept whole: `state_out` is right already, so an op may leave it.
  bool settled = false;
};

/// The rows of one forward pass. What varies between passes of one shape is behind the device pointers, so that a
/// device may record a pass once and replay it.
struct Batch {
  int32_t rows;
  int32_t segment_count;
  int32_t context_bound;          // no segment ends past this
  const Segment* segments;        // [segment_count], in row order
  const int32_t* segment_of_row;  // [rows]; a replay skips the rows that lie outside that segment
  /// [rows, rotary_dims]: the cosines of the row's rotary_dims / 2 angles, then their sines.
  const float* rotary;
  int32_t rotary_dims;
};

}  // namespace varve
