#include "model/tensor_table.h"

#include <functional>
#include <numeric>

#include "base/error.h"

namespace varve {
namespace {

Shape squeezed(Shape shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

}  // namespace

const Tensor& TensorTable::take(const std::string& name, const Shape& shape) {
  const Tensor& tensor = file_.tensor(name);
  if (squeezed(tensor.shape()) != squeezed(shape)) {
    fail(
        "{}: tensor {} has the shape {}, but the model's settings call for {}. The file is damaged; download it again.",
        tensor.path().string(), name, shape_text(tensor.shape()), shape_text(squeezed(shape)));
  }
  taken_.insert(&tensor);
  return tensor;
}

const Tensor& TensorTable::take_vector(const std::string& name, const Shape& shape) {
  const Shape flat{std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{})};
  return take(name, squeezed(file_.tensor(name).shape()).size() == 1 ? flat : shape);
}

TensorPair TensorTable::take_pair(const PairNames& names, int columns, int first_rows, int second_rows, int experts) {
  if (contains(names.merged)) {
    const Tensor& merged = take(names.merged, {columns, first_rows + second_rows, experts});
    return {{&merged, 0, first_rows}, {&merged, first_rows, second_rows}};
  }
  return {{&take(names.first, {columns, first_rows, experts}), 0, first_rows},
          {&take(names.second, {columns, second_rows, experts}), 0, second_rows}};
}

void TensorTable::skip(const std::string& prefix) {
  for (const Tensor& tensor : file_.tensors()) {
    if (tensor.name().starts_with(prefix)) taken_.insert(&tensor);
  }
}

const Tensor* TensorTable::leftover() const {
  for (const Tensor& tensor : file_.tensors()) {
    if (!taken_.contains(&tensor)) return &tensor;
  }
  return nullptr;
}

void TensorTable::refuse_leftovers() const {
  if (const Tensor* tensor = leftover()) {
    fail("{}: tensor {} is unknown to Varve, and ignoring it could change the model's replies. Use another file.",
         tensor->path().string(), tensor->name());
  }
}

}  // namespace varve
