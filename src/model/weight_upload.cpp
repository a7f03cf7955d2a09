#include "model/weight_upload.h"

#include <algorithm>
#include <vector>

#include "cpu/worker_pool.h"
#include "format/pack.h"

namespace varve {
namespace {

constexpr int kPieceBytes = 1 << 20;
constexpr std::size_t kTransferBytes = std::size_t{64} << 20;

/// One worker's task: it leaves at its argument the `bytes` that belong at `target`.
struct Piece {
  std::uint8_t* target;
  std::size_t bytes;
  std::function<void(std::uint8_t*)> make;
};

std::vector<std::uint8_t> read_rows(const Tensor& tensor, std::int64_t first, std::int64_t rows) {
  std::vector<std::uint8_t> bytes(rows * tensor.row_size());
  tensor.read(first * tensor.row_size(), bytes);
  return bytes;
}

/// Within each head, puts the even rows before the odd ones.
std::vector<std::uint8_t> deinterleaved(const std::vector<std::uint8_t>& rows, std::size_t row_size,
                                        std::size_t head_size) {
  std::vector<std::uint8_t> sorted(rows.size());
  for (std::size_t row = 0; row < rows.size() / row_size; ++row) {
    const std::size_t in_head = row % head_size;
    const std::size_t place = row - in_head + in_head / 2 + in_head % 2 * (head_size / 2);
    std::copy_n(&rows[row * row_size], row_size, &sorted[place * row_size]);
  }
  return sorted;
}

std::vector<std::uint8_t> widened(const std::vector<std::uint8_t>& rows, const Tensor& tensor) {
  const std::size_t count = rows.size() / tensor.row_size() * tensor.columns();
  std::vector<std::uint8_t> floats(count * sizeof(float));
  decode_file_blocks(tensor.type(), rows.data(), {reinterpret_cast<float*>(floats.data()), count});
  return floats;
}

/// Keeps the columns of `shape` from each of its rows.
std::vector<std::uint8_t> cropped(const std::vector<std::uint8_t>& rows, const Matrix& shape, int first_column) {
  const std::size_t size = row_bytes(shape.type, shape.columns);
  std::vector<std::uint8_t> kept;
  for (std::size_t at = row_bytes(shape.type, first_column); at < rows.size(); at += rows.size() / shape.rows) {
    std::copy_n(&rows[at], size, std::back_inserter(kept));
  }
  return kept;
}

void pack_rows(const MatrixLoad& load, int first_row, const Matrix& shape, std::uint8_t* tiles) {
  const Tensor& tensor = *load.source.tensor;
  std::vector<std::uint8_t> rows = read_rows(tensor, load.source.first_row + first_row, shape.rows);
  if (load.interleaved_head > 0) rows = deinterleaved(rows, tensor.row_size(), load.interleaved_head);
  if (tensor.type() != shape.type) rows = widened(rows, tensor);
  if (tensor.columns() != shape.columns) rows = cropped(rows, shape, load.first_column);
  pack_matrix(shape, rows.data(), tiles);
}

void cut_into_pieces(const MatrixLoad& load, std::vector<Piece>& pieces) {
  const Matrix& whole = load.target;
  const int piece_rows =
      round_up(kTileRows * ceil_div(kPieceBytes, whole.tile_bytes), std::max(kTileRows, load.interleaved_head));
  for (int row = 0; row < whole.rows; row += piece_rows) {
    const Matrix shape = matrix_shape(whole.type, std::min(piece_rows, whole.rows - row), whole.columns);
    pieces.push_back({const_cast<std::uint8_t*>(whole.tile(row / kTileRows)), shape.bytes(),
                      [&load, row, shape](std::uint8_t* tiles) { pack_rows(load, row, shape, tiles); }});
  }
}

void cut_into_pieces(const VectorLoad& load, std::vector<Piece>& pieces) {
  const Tensor* tensor = load.source;
  const auto count = static_cast<std::size_t>(tensor->elements());
  pieces.push_back({reinterpret_cast<std::uint8_t*>(load.target), count * sizeof(float), [=](std::uint8_t* values) {
                      decode_file_blocks(tensor->type(), read_rows(*tensor, 0, tensor->rows()).data(),
                                         {reinterpret_cast<float*>(values), count});
                    }});
}

}  // namespace

void upload_weights(std::span<const WeightLoad> loads, Device& device, cpu::WorkerPool& pool,
                    const std::function<void(std::size_t bytes)>& sent) {
  std::vector<Piece> pieces;
  for (const WeightLoad& load : loads) std::visit([&](const auto& kind) { cut_into_pieces(kind, pieces); }, load);

  std::vector<std::uint8_t> staging;
  for (auto first = pieces.begin(); first != pieces.end();) {
    const auto offset_of = [&](const Piece& piece) { return static_cast<std::size_t>(piece.target - first->target); };
    const auto end =
        std::find_if(first, pieces.end(), [&](const Piece& piece) { return offset_of(piece) >= kTransferBytes; });
    const Piece& last = *std::prev(end);
    staging.resize(offset_of(last) + last.bytes);
    pool.for_each(static_cast<int>(end - first), [&](int i) { first[i].make(&staging[offset_of(first[i])]); });
    device.upload(first->target, staging.data(), staging.size());
    sent(last.target + last.bytes - pieces.front().target);
    first = end;
  }
}

}  // namespace varve
