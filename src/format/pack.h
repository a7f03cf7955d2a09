#pragma once

#include <cstdint>
#include <span>

#include "format/matrix.h"

namespace varve {

/// Turns `shape.rows` consecutive rows, as a file stores them, into `shape.bytes()` bytes of tiles.
void pack_matrix(const Matrix& shape, const std::uint8_t* file_rows, std::uint8_t* tiles);

/// The values of one row of a packed matrix in host memory. `values` has `matrix.columns` elements.
void decode_packed_row(const Matrix& matrix, int row, std::span<float> values);

/// The values of whole blocks as a file stores them: an embedding row, a norm's weights.
void decode_file_blocks(WeightType type, const std::uint8_t* blocks, std::span<float> values);

/// The table that the format's `unpack` indexes; empty if it has none.
std::span<const std::uint32_t> codebook_of(WeightType type);

/// Valid random blocks, as a file stores them, whose values have about this root mean square. For tests and
/// benchmarks.
void random_file_blocks(WeightType type, float rms, std::uint64_t seed, std::span<std::uint8_t> blocks);

}  // namespace varve
