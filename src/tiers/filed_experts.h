#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/experts.h"
#include "tiers/expert_source.h"

namespace varve {

/// Makes a layer's records from its file, in pieces that any threads may read at once. It keeps the file open.
class FiledExperts {
 public:
  enum class Access { kInOrder, kScattered };

  FiledExperts(const ExpertSource& source, Access access);

  int experts() const { return experts_; }
  const FeedForward& shape() const { return shape_; }
  int pieces() const { return static_cast<int>(pieces_.size()); }
  const std::filesystem::path& path() const { return pieces_.front().tensor.path(); }
  /// Whether reading takes more than repacking, as it does for weights that are rounded to another format.
  bool is_converted() const;

  /// Fills a piece's part of `record`, by way of `buffer`, which stays in the core's cache. Throws Error.
  void read(int expert, int piece, std::uint8_t* record, std::vector<std::uint8_t>& buffer) const;

 private:
  /// Whole tiles of one matrix.
  struct Piece {
    Tensor tensor;
    int first_row;  // among an expert's
    Matrix shape;
    std::size_t offset;  // in the record
  };

  int experts_;
  Access access_;
  FeedForward shape_;
  std::vector<Piece> pieces_;
};

}  // namespace varve
