#include "format/pack.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "format/quant/formats.h"

namespace varve {
namespace {

template <class F>
void pack_tile(const std::uint8_t* file_rows, int rows, std::size_t row_size, std::uint8_t* tile) {
  for (std::size_t offset = 0; offset < row_size; offset += F::kBlockBytes) {
    for (int row = 0; row < rows; ++row)
      F::pack({file_rows + row * row_size + offset}, {tile + kTileRows * offset, row});
  }
}

void pack_float_tile(const std::uint8_t* file_rows, int rows, std::size_t row_size, std::uint8_t* tile) {
  for (std::size_t offset = 0; offset < row_size; offset += kFloatFieldBytes) {
    for (int row = 0; row < rows; ++row) {
      std::memcpy(tile + kTileRows * offset + row * kFloatFieldBytes, file_rows + row * row_size + offset,
                  kFloatFieldBytes);
    }
  }
}

template <class F>
void decode_block(quant::ScalarRow block, const std::uint32_t* codebook, float* values) {
  for (int g = 0; g < F::kBlockGroups; ++g) {
    const quant::Group<quant::ScalarRow> group = F::unpack(F::load(block, g), g, codebook);
    std::int8_t codes[kGroupWeights];
    std::memcpy(codes, group.q, sizeof(codes));
    for (int half = 0; half < 2; ++half) {
      for (int i = 16 * half; i < 16 * half + 16; ++i) {
        values[g * kGroupWeights + i] = group.scale[half] * static_cast<float>(codes[i]) + group.offset[half];
      }
    }
  }
}

template <class F>
void decode_tile_row(const std::uint8_t* tile, int row, std::span<float> values) {
  const std::uint32_t* codebook = codebook_of(F::kType).data();
  for (std::size_t b = 0; b < values.size() / F::kBlockWeights; ++b) {
    decode_block<F>({tile + b * F::kBlockBytes * kTileRows, row}, codebook, &values[b * F::kBlockWeights]);
  }
}

/// By way of a tile, so that a format needs only one decoder.
template <class F>
void decode_blocks(const std::uint8_t* blocks, std::span<float> values) {
  const std::uint32_t* codebook = codebook_of(F::kType).data();
  std::uint8_t tile[F::kBlockBytes * kTileRows];
  for (std::size_t b = 0; b < values.size() / F::kBlockWeights; ++b) {
    F::pack({blocks + b * F::kBlockBytes}, {tile, 0});
    decode_block<F>({tile, 0}, codebook, &values[b * F::kBlockWeights]);
  }
}

struct Codec {
  void (*pack_tile)(const std::uint8_t* file_rows, int rows, std::size_t row_size, std::uint8_t* tile);
  void (*decode_tile_row)(const std::uint8_t* tile, int row, std::span<float> values);
  void (*decode_blocks)(const std::uint8_t* blocks, std::span<float> values);
};

template <WeightType kType>
void decode_floats(const std::uint8_t* bytes, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if constexpr (kType == WeightType::F32) {
      std::memcpy(&values[i], bytes + i * sizeof(float), sizeof(float));
    } else {
      std::uint16_t bits = 0;
      std::memcpy(&bits, bytes + i * sizeof(bits), sizeof(bits));
      values[i] = kType == WeightType::F16 ? to_float(Half{bits}) : bf16_to_float(bits);
    }
  }
}

template <WeightType kType>
void decode_float_tile_row(const std::uint8_t* tile, int row, std::span<float> values) {
  constexpr std::size_t kPerField = kFloatFieldBytes / info_of(kType).block_bytes;
  for (std::size_t field = 0; field < values.size() / kPerField; ++field) {
    decode_floats<kType>(tile + (field * kTileRows + row) * kFloatFieldBytes,
                         values.subspan(field * kPerField, kPerField));
  }
}

Codec codec_of(WeightType type) {
  switch (type) {
#define VARVE_FLOAT_CODEC(name, ...) \
  case WeightType::name:             \
    return {pack_float_tile, decode_float_tile_row<WeightType::name>, decode_floats<WeightType::name>};
    VARVE_FLOAT_FORMATS(VARVE_FLOAT_CODEC)
#undef VARVE_FLOAT_CODEC
#define VARVE_CODEC(name, ...) \
  case WeightType::name:       \
    return {pack_tile<quant::name>, decode_tile_row<quant::name>, decode_blocks<quant::name>};
    VARVE_QUANTISED_FORMATS(VARVE_CODEC)
#undef VARVE_CODEC
  }
  broken_invariant("a weight type is one of those listed", std::source_location::current());
}

}  // namespace

void pack_matrix(const Matrix& shape, const std::uint8_t* file_rows, std::uint8_t* tiles) {
  require(shape.columns % std::max(kGroupWeights, info_of(shape.type).block_weights) == 0,
          "a row is whole groups and blocks");
  const Codec codec = codec_of(shape.type);
  const std::size_t tile_bytes = shape.tile_bytes;
  for (int tile = 0; tile < shape.tiles(); ++tile) {
    const int rows = std::min(kTileRows, shape.rows - tile * kTileRows);
    if (rows < kTileRows) std::memset(tiles + tile * tile_bytes, 0, tile_bytes);
    codec.pack_tile(file_rows + tile * tile_bytes, rows, tile_bytes / kTileRows, tiles + tile * tile_bytes);
  }
}

void decode_packed_row(const Matrix& matrix, int row, std::span<float> values) {
  require(values.size() == static_cast<std::size_t>(matrix.columns), "there is room for exactly one row");
  codec_of(matrix.type).decode_tile_row(matrix.tile(row / kTileRows), row % kTileRows, values);
}

void decode_file_blocks(WeightType type, const std::uint8_t* blocks, std::span<float> values) {
  require(values.size() % info_of(type).block_weights == 0, "there is room for whole blocks");
  codec_of(type).decode_blocks(blocks, values);
}

}  // namespace varve
