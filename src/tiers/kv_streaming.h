#pragma once

#include <cstddef>

namespace varve {

/// When a sequence's KV pages leave the card for RAM while it runs.
struct KvStreaming {
  int from_tokens;  // of one sequence
  int most_tokens;  // of all sequences together; later pages of a sequence stay too
  /// Of pages, before each narrow pass.
  std::size_t bytes_per_pass = std::size_t{32} << 20;
};

}  // namespace varve
