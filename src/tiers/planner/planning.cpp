#include "tiers/planner/planning.h"

#include <utility>

#include "base/error.h"

namespace varve {

void Planning::note(std::string subject, std::string value, std::string reason) {
  plan.choices.push_back({std::move(subject), std::move(value), std::move(reason)});
}

void Planning::add_stage(std::optional<int> card, int end_layer, Bytes budget) {
  const int first_layer = placed_layers();
  plan.stages.push_back({.card = card, .first_layer = first_layer, .end_layer = end_layer});
  rooms.push_back({.model = &model,
                   .card = card ? &machine.cards[*card] : nullptr,
                   .layers = model.part(first_layer, end_layer),
                   .budget = budget,
                   .int8_kv = options.kv != KvType::kF16,
                   .pipelined = end_layer - first_layer < model.layer_count()});
}

Bytes Planning::least_spare_bytes(const Room& room) const {
  return room.states_bytes(options.parallel.value_or(1), 1) + room.kv_bytes(least_context()) +
         room.workspace_bytes(options.chunk_rows.value_or(kSmallestChunk));
}

std::string Planning::lesser_options() const {
  return message("{}{}{}", options.context ? "lower --context, " : "",
                 options.kv == KvType::kF16 ? "allow --kv int8, " : "", options.parallel ? "lower --parallel, " : "");
}

}  // namespace varve
