// Any bits are a valid block so long as its scales are finite, so random blocks are random bytes with chosen scales.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "format/pack.h"
#include "format/quant/formats.h"

namespace varve {
namespace {

/// SplitMix64.
std::uint64_t next_random(std::uint64_t& state) {
  std::uint64_t x = state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

void fill_randomly(std::uint64_t seed, std::span<std::uint8_t> bytes) {
  std::uint64_t state = next_random(seed);
  const std::size_t whole = bytes.size() / sizeof(state) * sizeof(state);
  for (std::size_t i = 0; i < whole; i += sizeof(state)) {
    const std::uint64_t word = next_random(state);
    std::memcpy(&bytes[i], &word, sizeof(word));
  }
  for (std::uint8_t& byte : bytes.subspan(whole)) byte = static_cast<std::uint8_t>(next_random(state));
}

void random_floats(WeightType type, float rms, std::uint64_t seed, std::span<std::uint8_t> bytes) {
  const std::size_t size = info_of(type).block_bytes;
  const float unit = rms * std::sqrt(3.0f) * 0x1p-31f;
  std::uint64_t state = next_random(seed);
  for (std::size_t i = 0; i < bytes.size(); i += size) {
    const float value = unit * static_cast<float>(static_cast<std::int32_t>(next_random(state)));
    if (type == WeightType::F32) {
      std::memcpy(&bytes[i], &value, sizeof(value));
    } else {
      const auto bits =
          static_cast<std::uint16_t>(type == WeightType::F16 ? to_half(value).bits : bits_of(value) >> 16);
      std::memcpy(&bytes[i], &bits, sizeof(bits));
    }
  }
}

struct ScaleLayout {
  WeightType type;
  int file_scale;
  bool has_offset;
};

/// Blocks take turns to be negated, so that a format with lopsided levels has no mean.
void set_scales(const ScaleLayout& layout, float scale, float offset, std::span<std::uint8_t> blocks) {
  const std::size_t size = info_of(layout.type).block_bytes;
  const auto exponent = static_cast<std::uint8_t>(std::clamp(128.0f + std::round(std::log2(scale)), 0.0f, 254.0f));
  std::array<Half, 2> halves = {to_half(scale), to_half(offset)};
  for (std::size_t at = 0; at < blocks.size(); at += size) {
    std::uint8_t* block = &blocks[at];
    if (layout.type == WeightType::MXFP4) {
      block[0] = exponent;
    } else if (layout.type == WeightType::IQ1_M) {
      for (int i = 0; i < 4; ++i)
        block[49 + 2 * i] = (block[49 + 2 * i] & 0x0f) | (halves[0].bits >> (4 * i) & 0x0f) << 4;
    } else {
      std::memcpy(block + layout.file_scale, halves.data(), sizeof(Half) * (layout.has_offset ? 2 : 1));
    }
    if (!layout.has_offset) halves[0].bits ^= 0x8000;
  }
}

struct Moments {
  double mean = 0;
  double mean_square = 0;
};

Moments sample(const ScaleLayout& layout, float scale, float offset) {
  std::array<float, 8192> values{};
  std::array<std::uint8_t, 2 * values.size()> storage{};
  const std::span<std::uint8_t> blocks(storage.data(), row_bytes(layout.type, values.size()));
  fill_randomly(0, blocks);
  set_scales(layout, scale, offset, blocks);
  decode_file_blocks(layout.type, blocks.data(), values);
  Moments moments;
  for (const double value : values) {
    moments.mean += value / values.size();
    moments.mean_square += value * value / values.size();
  }
  return moments;
}

void random_quantised(const ScaleLayout& layout, float rms, std::uint64_t seed, std::span<std::uint8_t> blocks) {
  const float centring =
      layout.has_offset ? static_cast<float>(-sample(layout, 1, 0).mean / sample(layout, 0, 1).mean) : 0;
  const float scale = rms / static_cast<float>(std::sqrt(sample(layout, 1, centring).mean_square));
  fill_randomly(seed, blocks);
  set_scales(layout, scale, scale * centring, blocks);
}

}  // namespace

void random_file_blocks(WeightType type, float rms, std::uint64_t seed, std::span<std::uint8_t> blocks) {
  require(blocks.size() % info_of(type).block_bytes == 0, "there is room for whole blocks");
  switch (type) {
#define VARVE_RANDOM(name, ...) \
  case WeightType::name:        \
    return random_quantised({type, quant::name::kFileScale, quant::name::kHasOffset}, rms, seed, blocks);
    VARVE_QUANTISED_FORMATS(VARVE_RANDOM)
#undef VARVE_RANDOM
    default:
      return random_floats(type, rms, seed, blocks);
  }
}

}  // namespace varve
