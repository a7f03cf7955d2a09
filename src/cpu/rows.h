#pragma once

#include <algorithm>
#include <cstddef>

#include "base/portable.h"
#include "cpu/worker_pool.h"

namespace varve::cpu {

/// Row `index` of a dense array whose rows hold `width` elements.
template <class T>
T* row_at(T* array, std::size_t index, std::size_t width) {
  return array + index * width;
}

/// Calls `body(row)` for light work on rows of `width` values, with enough rows in a task to repay handing it over.
template <class Body>
void for_each_row(WorkerPool& pool, int rows, int width, const Body& body) {
  constexpr int kTaskValues = 4096;
  const int task_rows = std::max(1, kTaskValues / width);
  pool.for_each(ceil_div(rows, task_rows), [&](int task) {
    for (int row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) body(row);
  });
}

}  // namespace varve::cpu
