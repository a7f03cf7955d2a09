#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace varve {

/// The bytes that some layers take.
struct Footprint {
  std::uint64_t dense_bytes = 0;
  std::uint64_t expert_bytes = 0;  // routed experts; 0 in a dense model
  std::uint64_t largest_bank_bytes = 0;
  std::uint64_t token_dense_bytes = 0;   // of the dense weights, those that every token meets
  std::uint64_t token_expert_bytes = 0;  // of the experts, those that one token uses
  std::uint64_t state_bytes = 0;         // one recurrent state
  std::uint64_t kv_page_bytes = 0;       // kPageTokens tokens, as f16
  std::uint64_t int8_kv_page_bytes = 0;

  std::uint64_t token_bytes() const { return token_dense_bytes + token_expert_bytes; }
  Footprint& operator+=(const Footprint& more);
};

/// What the planner knows of a model.
struct ModelNeeds {
  int context_length = 0;  // as trained
  /// The last includes the head and any drafter, which stay beside it.
  std::vector<Footprint> layers;
  int selected_tokens = 0;           // that one token attends to; 0 if KV must stay on the card
  std::uint64_t residual_bytes = 0;  // of one row, as it passes from card to card
  /// For a pass of so many rows, without the device's own scratch memory.
  std::function<std::uint64_t(int rows)> activation_bytes;

  int layer_count() const { return static_cast<int>(layers.size()); }
  /// Of layers [first, end).
  Footprint part(int first, int end) const;
  Footprint whole() const { return part(0, layer_count()); }
};

}  // namespace varve
