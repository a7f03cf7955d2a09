#pragma once

#include "base/portable.h"
#include "ops/attention.h"
#include "tiers/model_needs.h"
#include "tiers/planner/budgets.h"

namespace varve {

/// A stage's device memory, while the planner gives it out.
struct Room {
  const ModelNeeds* model;
  const Card* card;  // null for the CPU
  Footprint layers;
  Bytes budget;            // of a card, all that may be taken; on the CPU, the RAM that the experts leave
  bool int8_kv = false;    // until that is chosen, the least that may do
  bool pipelined = false;  // there are other stages
  Bytes spare = left_of(budget, layers.dense_bytes);  // not yet spoken for
  Bytes yielding = 0;    // more for one long context: other requests' states, which can wait in RAM
  Bytes beyond_ram = 0;  // of its experts, those that RAM has no room for

  static Bytes pages_for(int tokens) { return ceil_div<Bytes>(tokens, kPageTokens); }
  Bytes page_bytes() const { return int8_kv ? layers.int8_kv_page_bytes : layers.kv_page_bytes; }
  Bytes kv_bytes(int tokens) const { return pages_for(tokens) * page_bytes(); }
  /// Layers without attention have room for any number.
  int tokens_in(Bytes bytes) const {
    return page_bytes() == 0 ? INT32_MAX
                             : static_cast<int>(std::min<Bytes>(bytes / page_bytes() * kPageTokens, INT32_MAX));
  }
  Bytes states_bytes(int parallel, int checkpoints) const {
    return (Bytes{2} * parallel + checkpoints) * layers.state_bytes;
  }
  /// A card's ops add a quarter to the activations, or more to a short pass's, and a wide pass stages most of a layer's
  /// experts. In a pipeline, a state waits between two chunks.
  Bytes workspace_bytes(int rows) const {
    const Bytes activations = model->activation_bytes(rows);
    if (card == nullptr) return activations;
    constexpr Bytes kFixedScratch = Bytes{128} << 20;
    return activations / 4 * 5 + std::min(activations, kFixedScratch) + layers.largest_bank_bytes / 4 * 3 +
           (pipelined ? layers.state_bytes : 0);
  }
  /// What experts and KV share of `device_bytes`, while one request decodes.
  Bytes cache_bytes(Bytes device_bytes) const { return left_of(device_bytes, layers.dense_bytes + states_bytes(1, 0)); }
};

}  // namespace varve
