#pragma once

#include "format/weight_type.h"

namespace varve {

inline constexpr int kTileRows = 16;
inline constexpr int kGroupWeights = 32;
inline constexpr int kFloatFieldBytes = 16;

/// A weight matrix in the one layout that CPUs and GPUs both read. It owns nothing.
///
/// Rows are stored in tiles of 16, the last one padded with zeros. A row is cut into fields, and a tile keeps the 16
/// copies of each field side by side: the field of `size` bytes at byte `offset` of row r is at byte
/// `16 * offset + r * size` of the tile. So a lane, of a warp or of a vector register, is a row, and every load is
/// aligned and contiguous. Float formats have fields of 16 bytes; each quantised format chooses its own (format/quant).
/// Packing loses nothing and adds no bytes to a row.
struct Matrix {
  const uint8_t* data;
  WeightType type;
  int32_t rows;
  int32_t columns;  // a multiple of kGroupWeights
  int32_t tile_bytes;

  VARVE_INLINE constexpr int tiles() const { return (rows + kTileRows - 1) / kTileRows; }
  VARVE_INLINE constexpr int groups() const { return columns / kGroupWeights; }
  VARVE_INLINE constexpr size_t bytes() const { return static_cast<size_t>(tiles()) * tile_bytes; }
  VARVE_INLINE const uint8_t* tile(int index) const { return data + static_cast<size_t>(index) * tile_bytes; }
  VARVE_INLINE constexpr Matrix at(const uint8_t* address) const { return {address, type, rows, columns, tile_bytes}; }
};

/// A matrix that has no place yet.
constexpr Matrix matrix_shape(WeightType type, int rows, int columns) {
  return {nullptr, type, rows, columns, static_cast<int32_t>(kTileRows * row_bytes(type, columns))};
}

}  // namespace varve
