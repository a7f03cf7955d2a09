#pragma once

#include "format/tensor.h"

namespace varve {

/// One matrix of each of a layer's experts, in a tensor of shape {columns, rows, experts}: `rows` of every expert's
/// rows, from `first_row` on. That is all of them unless gate and up share a tensor.
struct ExpertRows {
  const Tensor* tensor;
  int first_row;
  int rows;
};

/// Where a file keeps a layer's routed experts.
struct ExpertSource {
  int experts;
  ExpertRows gate;
  ExpertRows up;
  ExpertRows down;
};

}  // namespace varve
