#include "ops/synthetic.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/half.h"
#include "format/pack.h"

namespace varve {
namespace {

constexpr std::size_t kDistinctBytes = std::size_t{1} << 20;  // making random values is slow beside copying them

}  // namespace

std::vector<float> SyntheticData::host_floats(std::size_t count, float rms, float mean) {
  std::mt19937 random(++seed_);
  const float reach = rms * std::sqrt(3.0f);
  std::uniform_real_distribution<float> uniform(mean - reach, mean + reach);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

float* SyntheticData::floats(std::size_t count, float rms, float mean) {
  // An odd number of vectors, so that rows do not repeat.
  const std::vector<float> pattern = host_floats(std::min(count, kDistinctBytes + 4), rms, mean);
  return reinterpret_cast<float*>(repeat(std::as_bytes(std::span(pattern)), count * sizeof(float)));
}

Half* SyntheticData::halves(std::size_t count) {
  std::vector<Half> pattern;
  for (const float value : host_floats(std::min(count, kDistinctBytes + 8))) pattern.push_back(to_half(value));
  return reinterpret_cast<Half*>(repeat(std::as_bytes(std::span(pattern)), count * sizeof(Half)));
}

std::uint8_t* SyntheticData::repeat(std::span<const std::byte> pattern, std::size_t bytes) {
  auto* memory = arena_.take<std::uint8_t>(bytes);
  device_.upload(memory, pattern.data(), pattern.size());
  for (std::size_t filled = pattern.size(); filled < bytes; filled *= 2) {
    device_.copy(memory + filled, memory, std::min(filled, bytes - filled));
  }
  return memory;
}

void SyntheticData::fill_matrix(const Matrix& shape, std::uint8_t* tiles) {
  std::vector<std::uint8_t> rows(shape.rows * row_bytes(shape.type, shape.columns));
  random_file_blocks(shape.type, 1 / std::sqrt(static_cast<float>(shape.columns)), ++seed_, rows);
  pack_matrix(shape, rows.data(), tiles);
}

Matrix SyntheticData::matrix(WeightType type, int rows, int columns) {
  const Matrix shape = matrix_shape(type, rows, columns);
  const auto distinct_tiles = static_cast<int>(ceil_div<std::size_t>(kDistinctBytes, shape.tile_bytes));
  const Matrix distinct = matrix_shape(type, std::min(rows, distinct_tiles * kTileRows), columns);
  std::vector<std::uint8_t> tiles(distinct.bytes());
  fill_matrix(distinct, tiles.data());
  return shape.at(repeat(std::as_bytes(std::span(tiles)), shape.bytes()));
}

FeedForward SyntheticData::feed_forward(const FeedForwardTypes& types, int width, int hidden) {
  return {matrix(types.gate, hidden, width), matrix(types.up, hidden, width), matrix(types.down, width, hidden)};
}

HyperWeights SyntheticData::hyper_weights(WeightType type, int streams, int width, int rank) {
  const int all = streams * width;
  return {floats(all, 0.2f, 1), matrix(type, rank, all), matrix(type, all, rank), matrix(type, streams, all)};
}

FeedForward SyntheticData::feed_forward_shape(const FeedForwardTypes& types, int width, int hidden) {
  return {matrix_shape(types.gate, hidden, width), matrix_shape(types.up, hidden, width),
          matrix_shape(types.down, width, hidden)};
}

void SyntheticData::fill_experts(const FeedForward& shape, std::span<std::uint8_t> records) {
  const std::size_t bytes = shape.record_bytes();
  const std::size_t distinct = std::min(records.size(), round_up(16 * kDistinctBytes, bytes));
  for (std::size_t at = 0; at < distinct; at += bytes) {
    std::uint8_t* tiles = &records[at];
    for (const Matrix& matrix : {shape.gate, shape.up, shape.down}) {
      fill_matrix(matrix, tiles);
      tiles += matrix.bytes();
    }
  }
  for (std::size_t at = distinct; at < records.size(); at += bytes)
    std::copy_n(&records[at % distinct], bytes, &records[at]);
}

}  // namespace varve
