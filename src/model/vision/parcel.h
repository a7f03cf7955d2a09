#pragma once

#include <optional>
#include <span>
#include <vector>

#include "format/matrix.h"
#include "format/tensor.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

/// Some tensors of a file, laid out as a device reads them. Offsets count from the parcel's start.
class Parcel {
 public:
  struct PlacedMatrix {
    Matrix shape;
    std::size_t offset;
  };

  /// The tensor's last size counts its rows. Rows and columns past its own are zeros. With `twin`, it is their sum.
  PlacedMatrix add_matrix(const Tensor& tensor, int rows, int columns, const Tensor* twin = nullptr);
  /// As f32, and likewise padded.
  std::size_t add_vector(const Tensor& tensor, std::size_t count);

  std::size_t bytes() const { return bytes_; }
  void read(std::span<std::uint8_t> to, cpu::WorkerPool& pool) const;

 private:
  /// One worker's task: some of a matrix's tiles, or a vector whole.
  struct Piece {
    Tensor tensor;
    std::size_t offset;
    std::size_t bytes;
    std::optional<Matrix> shape = {};
    int first_row = 0;
    std::optional<Tensor> twin = {};
  };

  std::size_t take(std::size_t bytes);

  std::vector<Piece> pieces_;
  std::size_t bytes_ = 0;
};

/// The values of `count` elements from `first` on, which are whole blocks.
std::vector<float> read_floats(const Tensor& tensor, std::int64_t first, std::int64_t count);

}  // namespace varve
