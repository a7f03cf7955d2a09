#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "format/model_file.h"

namespace varve {

/// Some consecutive rows of a tensor; of each expert, if it has three dimensions.
struct TensorRows {
  const Tensor* tensor;
  int first_row;
  int rows;
};

/// Two matrices with one input, which a file may hold apart or end to end under one name.
struct PairNames {
  std::string first;
  std::string second;
  std::string merged;
};

struct TensorPair {
  TensorRows first;
  TensorRows second;
};

/// Finds a model's tensors, checks their shapes, and remembers which were asked for.
class TensorTable {
 public:
  explicit TensorTable(const ModelFile& file) : file_(file) {}

  bool contains(const std::string& name) const { return file_.find(name) != nullptr; }
  /// Sizes of 1 at the end of a shape are ignored.
  const Tensor& take(const std::string& name, const Shape& shape);
  /// Takes it flat, too.
  const Tensor& take_vector(const std::string& name, const Shape& shape);
  TensorPair take_pair(const PairNames& names, int columns, int first_rows, int second_rows, int experts = 1);
  /// Takes every tensor whose name starts so, unchecked.
  void skip(const std::string& prefix);

  /// One that has not been taken, or null.
  const Tensor* leftover() const;
  /// Fails if a tensor has not been taken: ignoring it would change the result without an error.
  void refuse_leftovers() const;

 private:
  const ModelFile& file_;
  std::set<const Tensor*> taken_;
};

}  // namespace varve
