#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/arena.h"
#include "ops/device.h"

namespace varve {

/// The formats of a feed-forward network.
struct FeedForwardTypes {
  WeightType gate;
  WeightType up;
  WeightType down;
};

/// Random arguments for ops, placed on a device. The same calls give the same values on any device, so tests can
/// compare two, and benchmarks need no model file.
class SyntheticData {
 public:
  SyntheticData(Device& device, std::span<std::uint8_t> memory) : device_(device), arena_(memory) {}

  Arena& arena() { return arena_; }

  template <class T>
  T* place(const std::vector<T>& values) {
    T* on_device = arena_.take<T>(values.size());
    device_.upload(static_cast<void*>(on_device), static_cast<const void*>(values.data()), values.size() * sizeof(T));
    return on_device;
  }

  /// Uniform, with a root mean square of `rms` about `mean`.
  std::vector<float> host_floats(std::size_t count, float rms = 1, float mean = 0);
  float* floats(std::size_t count, float rms = 1, float mean = 0);
  Half* halves(std::size_t count);

  /// It keeps the size of its input. One of many megabytes repeats its tiles.
  Matrix matrix(WeightType type, int rows, int columns);
  FeedForward feed_forward(const FeedForwardTypes& types, int width, int hidden);
  HyperWeights hyper_weights(WeightType type, int streams, int width, int rank);

  static FeedForward feed_forward_shape(const FeedForwardTypes& types, int width, int hidden);
  /// Fills host memory with whole records.
  void fill_experts(const FeedForward& shape, std::span<std::uint8_t> records);

 private:
  void fill_matrix(const Matrix& shape, std::uint8_t* tiles);
  /// Places `pattern` end to end until `bytes` are filled.
  std::uint8_t* repeat(std::span<const std::byte> pattern, std::size_t bytes);

  Device& device_;
  Arena arena_;
  std::uint64_t seed_ = 0;
};

}  // namespace varve
