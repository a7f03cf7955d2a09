#pragma once

// What the planner knows of Flash-Next's siblings, worked out from their shapes.

#include "tiers/model_needs.h"

namespace varve::testing {

struct SiblingShape {
  int layers;
  std::uint64_t width, heads, kv_heads, value_heads, feed_forward;
  std::uint64_t experts = 0;  // of which a token uses 8
};

inline constexpr SiblingShape kShape27B{64, 5120, 24, 4, 48, 17408}, kShape35B{40, 2048, 16, 2, 32, 512, 256};
inline constexpr double kIq4XsBits = 4.25, kQ8Bits = 8.5;

inline ModelNeeds sibling_needs(const SiblingShape& shape, double bits) {
  const auto bytes_of = [&](std::uint64_t rows) {
    return static_cast<std::uint64_t>(static_cast<double>(rows * shape.width) * bits / 8);
  };
  ModelNeeds model{.context_length = 262144, .residual_bytes = 4 * shape.width, .activation_bytes = [shape](int rows) {
                     return 4 * (8 * shape.width + 2 * shape.feed_forward) * rows;
                   }};
  const std::uint64_t feed_forward = bytes_of(3 * shape.feed_forward), page_values = shape.kv_heads * 256 * 2 * 64;
  for (int layer = 0; layer < shape.layers; ++layer) {
    const bool attends = layer % 4 == 3;
    const std::uint64_t mixer =
        bytes_of(attends ? 768 * shape.heads + 512 * shape.kv_heads : 4096 + 384 * shape.value_heads);
    const std::uint64_t dense = mixer + feed_forward + (layer + 1 == shape.layers ? bytes_of(248'320) : 0);
    model.layers.push_back({.dense_bytes = dense,
                            .expert_bytes = shape.experts * feed_forward,
                            .largest_bank_bytes = shape.experts * feed_forward,
                            .token_dense_bytes = dense,
                            .token_expert_bytes = shape.experts > 0 ? 8 * feed_forward : 0,
                            .state_bytes = attends ? 0 : shape.value_heads * 70'000,
                            .kv_page_bytes = attends ? 2 * page_values : 0,
                            .int8_kv_page_bytes = attends ? page_values / 32 * 34 : 0});
  }
  return model;
}

}  // namespace varve::testing
