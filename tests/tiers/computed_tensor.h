#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "format/tensor.h"

namespace varve::testing {

/// An f32 tensor of any size that takes no room: its element number i is `value(i)`. It cannot be mapped.
inline Tensor computed_tensor(Shape shape, std::function<float(std::uint64_t)> value) {
  struct Source : TensorSource {
    const std::filesystem::path& path() const override { return name; }
    std::optional<FilePlace> place() const override { return std::nullopt; }
    std::span<const std::uint8_t> bytes() const override { return {}; }
    void read(std::uint64_t offset, std::span<std::uint8_t> out) const override {
      for (std::size_t at = 0; at < out.size(); at += sizeof(float)) {
        const float element = value((offset + at) / sizeof(float));
        std::copy_n(reinterpret_cast<const std::uint8_t*>(&element), sizeof(float), &out[at]);
      }
    }

    std::filesystem::path name = "computed.gguf";
    std::function<float(std::uint64_t)> value;
  };
  const auto source = std::make_shared<Source>();
  source->value = std::move(value);
  return {"computed", WeightType::F32, std::move(shape), source};
}

}  // namespace varve::testing
