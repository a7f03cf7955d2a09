#include "format/tensor.h"

#include <functional>
#include <numeric>

#include "base/error.h"

namespace varve {

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::optional<std::uint64_t> element_count(const Shape& shape) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 48;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 1 || size > kMostElements / count) return std::nullopt;
    count *= size;
  }
  return count;
}

Tensor::Tensor(std::string name, WeightType type, Shape shape, std::shared_ptr<const TensorSource> source)
    : name_(std::move(name)), type_(type), shape_(std::move(shape)), source_(std::move(source)) {
  require(!shape_.empty(), "a tensor has a dimension");
}

std::int64_t Tensor::rows() const {
  return std::accumulate(shape_.begin() + 1, shape_.end(), std::int64_t{1}, std::multiplies<>());
}

void Tensor::read(std::uint64_t offset, std::span<std::uint8_t> out) const {
  require(offset <= size_bytes() && out.size() <= size_bytes() - offset, "a read lies within its tensor");
  source_->read(offset, out);
}

}  // namespace varve
