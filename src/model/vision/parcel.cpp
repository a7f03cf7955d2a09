#include "model/vision/parcel.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "cpu/worker_pool.h"
#include "format/pack.h"
#include "ops/arena.h"

namespace varve {
namespace {

constexpr int kPieceBytes = 256 << 10;  // it stays in a core's cache between reading and packing

/// Fills `rows` with those of `shape` as a file would store them.
void read_rows(const Tensor& tensor, const Tensor* twin, int first_row, const Matrix& shape,
               std::vector<std::uint8_t>& rows) {
  const std::int64_t columns = tensor.elements() / tensor.shape().back();
  const std::int64_t count = std::clamp<std::int64_t>(tensor.shape().back() - first_row, 0, shape.rows);
  const std::size_t size = row_bytes(shape.type, columns), padded = row_bytes(shape.type, shape.columns);
  rows.resize(shape.rows * padded);
  if (twin != nullptr) {
    std::vector<float> sums = read_floats(tensor, first_row * columns, count * columns);
    std::ranges::transform(sums, read_floats(*twin, first_row * columns, count * columns), sums.begin(), std::plus{});
    std::memcpy(rows.data(), sums.data(), count * size);
  } else if (count > 0) {
    tensor.read(first_row * size, std::span(rows).first(count * size));
  }
  std::ranges::fill(std::span(rows).subspan(count * padded), 0);
  for (std::int64_t row = count - 1; row >= 0 && padded > size; --row) {
    std::memmove(&rows[row * padded], &rows[row * size], size);
    std::memset(&rows[row * padded + size], 0, padded - size);
  }
}

}  // namespace

std::vector<float> read_floats(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  std::vector<std::uint8_t> blocks(row_bytes(tensor.type(), count));
  tensor.read(row_bytes(tensor.type(), first), blocks);
  std::vector<float> values(count);
  decode_file_blocks(tensor.type(), blocks.data(), values);
  return values;
}

Parcel::PlacedMatrix Parcel::add_matrix(const Tensor& tensor, int rows, int columns, const Tensor* twin) {
  const Matrix whole = matrix_shape(twin != nullptr ? WeightType::F32 : tensor.type(), rows, columns);
  const std::size_t offset = take(whole.bytes());
  const int piece_tiles = ceil_div(kPieceBytes, whole.tile_bytes);
  for (int tile = 0; tile < whole.tiles(); tile += piece_tiles) {
    const int first_row = tile * kTileRows;
    const Matrix shape = matrix_shape(whole.type, std::min(piece_tiles * kTileRows, rows - first_row), columns);
    pieces_.push_back({tensor, offset + static_cast<std::size_t>(tile) * whole.tile_bytes, shape.bytes(), shape,
                       first_row, twin != nullptr ? std::optional(*twin) : std::nullopt});
  }
  return {whole, offset};
}

std::size_t Parcel::add_vector(const Tensor& tensor, std::size_t count) {
  pieces_.push_back({tensor, take(count * sizeof(float)), count * sizeof(float)});
  return pieces_.back().offset;
}

std::size_t Parcel::take(std::size_t bytes) {
  return std::exchange(bytes_, bytes_ + round_up(bytes, kDeviceAlignment));
}

void Parcel::read(std::span<std::uint8_t> to, cpu::WorkerPool& pool) const {
  std::vector<std::vector<std::uint8_t>> buffers(pool.threads());
  pool.for_each(static_cast<int>(pieces_.size()), [&](int index, int thread) {
    const Piece& piece = pieces_[index];
    if (piece.shape) {
      read_rows(piece.tensor, piece.twin ? &*piece.twin : nullptr, piece.first_row, *piece.shape, buffers[thread]);
      return pack_matrix(*piece.shape, buffers[thread].data(), &to[piece.offset]);
    }
    std::vector<float> values = read_floats(piece.tensor, 0, piece.tensor.elements());
    values.resize(piece.bytes / sizeof(float));
    std::memcpy(&to[piece.offset], values.data(), piece.bytes);
  });
}

}  // namespace varve
