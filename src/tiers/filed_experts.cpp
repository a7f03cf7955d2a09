#include "tiers/filed_experts.h"

#include <algorithm>

#include "format/pack.h"
#include "platform/file.h"

namespace varve {
namespace {

/// An SSD reaches its full speed with several reads of this size, and the threads share the repacking.
constexpr int kScatteredPieceBytes = 256 << 10;

Matrix shape_of(const ExpertRows& of, int rows) {
  return matrix_shape(of.tensor->type(), rows, static_cast<int>(of.tensor->columns()));
}

Matrix shape_of(const ExpertRows& of) { return shape_of(of, of.rows); }

}  // namespace

FiledExperts::FiledExperts(const ExpertSource& source, Access access)
    : experts_(source.experts),
      access_(access),
      shape_{shape_of(source.gate), shape_of(source.up), shape_of(source.down)} {
  std::size_t offset = 0;
  for (const ExpertRows& matrix : {source.gate, source.up, source.down}) {
    const int step = access == Access::kInOrder
                         ? matrix.rows
                         : kTileRows * ceil_div(kScatteredPieceBytes, shape_of(matrix).tile_bytes);
    for (int row = 0; row < matrix.rows; row += step) {
      const Matrix shape = shape_of(matrix, std::min(step, matrix.rows - row));
      pieces_.push_back({*matrix.tensor, matrix.first_row + row, shape, offset});
      offset += shape.bytes();
    }
  }
}

bool FiledExperts::is_converted() const {
  return std::ranges::any_of(pieces_, [](const Piece& piece) { return !piece.tensor.place(); });
}

void FiledExperts::read(int expert, int piece, std::uint8_t* record, std::vector<std::uint8_t>& buffer) const {
  const auto& [tensor, first_row, shape, offset] = pieces_[piece];
  const std::uint64_t first = (tensor.rows() / experts_ * expert + first_row) * tensor.row_size();
  const std::size_t bytes = shape.rows * tensor.row_size();
  // Asked for like this, the system reads no further than the piece.
  if (const auto place = tensor.place(); place && access_ == Access::kScattered) {
    place->file->prefetch(place->offset + first, bytes);
  }
  buffer.resize(std::max(buffer.size(), bytes));
  tensor.read(first, std::span(buffer).first(bytes));
  pack_matrix(shape, buffer.data(), record + offset);
}

}  // namespace varve
