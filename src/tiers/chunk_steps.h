#pragma once

#include <array>

namespace varve {

/// A prompt chunk's workspace and the context share memory, so chunks get smaller as the context grows.
struct ChunkSteps {
  /// The chunk is halved each time it would take the context past the next of these. Unused ones are 0.
  std::array<int, 7> contexts{};

  /// When the running sequences hold `held_tokens` together.
  constexpr int rows(int largest, int held_tokens) const {
    int rows = largest;
    for (const int context : contexts) {
      if (context > 0 && rows > context - held_tokens) rows /= 2;
    }
    return rows;
  }
};

}  // namespace varve
