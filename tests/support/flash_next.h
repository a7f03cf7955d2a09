#pragma once

#include <cstdint>

#include "tiers/model_needs.h"

namespace varve::testing {

/// Qwen3.8-Flash-Next, by default IQ3_S. Its layers are taken to be alike, but that every fourth has attention.
inline ModelNeeds flash_next(std::uint64_t dense_bytes = 4'176'458'240, std::uint64_t expert_bytes = 50'292'326'400) {
  constexpr int kLayers = 48, kAttentionLayers = 12;
  ModelNeeds model{
      .context_length = 262144, .selected_tokens = 2048, .residual_bytes = 40'960, .activation_bytes = [](int rows) {
        return std::uint64_t{160'000} * rows;
      }};
  for (int layer = 0; layer < kLayers; ++layer) {
    const bool attends = layer % 4 == 3;
    model.layers.push_back({.dense_bytes = dense_bytes / kLayers,
                            .expert_bytes = expert_bytes / kLayers,
                            .largest_bank_bytes = expert_bytes / 37,
                            .token_dense_bytes = dense_bytes / kLayers,
                            .token_expert_bytes = expert_bytes / kLayers / 512 * 10,
                            .state_bytes = attends ? 0U : 118'056'960 / (kLayers - kAttentionLayers),
                            .kv_page_bytes = attends ? 25344 * 64 / kAttentionLayers : 0U,
                            .int8_kv_page_bytes = attends ? 13824 * 64 / kAttentionLayers : 0U});
  }
  return model;
}

}  // namespace varve::testing
