#pragma once

#include <span>
#include <vector>

#include "model/input.h"

namespace varve {

/// Consecutive tokens of `batch[run]`.
struct RunPart {
  int run;
  int first;
  int rows;

  bool operator==(const RunPart&) const = default;
};

/// Cuts a batch into the fewest chunks of about equal size that have about `chunk_rows` at most. A cut moves by a few
/// rows, or is left out, rather than fall on a mark or make a chunk or a part of a run narrow.
std::vector<std::vector<RunPart>> cut_into_chunks(std::span<const TokenRun> batch, int chunk_rows);

}  // namespace varve
