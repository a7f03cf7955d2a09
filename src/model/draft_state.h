#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/device.h"

namespace varve {

/// The parts of a sequence's state in the draft layer:
///
///   | the indexer's open block, twice | the same for provisional cells, twice | residuals that wait for their cells |
///
/// An op reads its state in one place and leaves it in another, so each has two sides that take turns.
struct DraftStateLayout {
  std::size_t index_bytes;  // a multiple of kDeviceAlignment
  int residual_width;

  std::size_t index(int side) const { return side * index_bytes; }
  std::size_t provisional_index(int side) const { return index(2 + side); }
  std::size_t residual_bytes(std::size_t rows) const { return sizeof(float) * rows * residual_width; }
  std::size_t waiting(std::size_t row) const { return index(4) + residual_bytes(row); }
  std::size_t bytes() const { return waiting(kNarrowRows); }
};

}  // namespace varve
