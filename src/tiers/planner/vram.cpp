// How much of each card is taken, and whether KV or experts get its room.

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/planning.h"
#include "tiers/planner/streaming_trade.h"

namespace varve {
namespace {

/// Slabs of experts are filled and lent whole, hence the extra quarter.
Bytes useful_bytes(const Plan& plan, const StagePlan& stage, const Room& room) {
  return room.layers.dense_bytes + room.layers.expert_bytes / 4 * 5 +
         room.states_bytes(plan.parallel, plan.checkpoints) + room.kv_bytes(plan.context) * plan.parallel +
         2 * stage.workspace_bytes + kSlackBytes;
}

void take_card(Planning& planning, StagePlan& stage, const Room& room) {
  const Bytes useful = useful_bytes(planning.plan, stage, room);
  stage.device_bytes = std::min(room.budget, useful);
  planning.note("VRAM",
                message("{} of {} free{}", byte_count(stage.device_bytes), byte_count(room.card->free_bytes),
                        room.pipelined ? message(" on gpu:{}", *stage.card) : ""),
                stage.device_bytes == useful         ? "all that this model can use"
                : !planning.options.vram_gib.empty() ? "within --vram-gib, less a little for the driver"
                : has_other_users(*room.card)        ? "the rest is for the driver and the card's other users"
                                                     : "the rest is for the driver");
}

void note_experts(Planning& planning, const StagePlan& stage, const Room& room) {
  const std::string place = room.pipelined ? message("gpu:{}", *stage.card) : "the card";
  if (const auto most = planning.options.cached_experts) {
    return planning.note("experts", message("at most {} on {}", *most, place), "as asked");
  }
  const Bytes percent = std::min<Bytes>(100, 100 * room.cache_bytes(stage.device_bytes) / room.layers.expert_bytes);
  planning.note("experts", message("{}% {}on {}", percent, room.pipelined ? "of its layers' " : "", place),
                percent == 100 ? "they all fit" : "those most in use; the CPU computes the others");
}

void choose_streaming_for(Planning& planning, StagePlan& stage, const Room& room) {
  const int context = planning.plan.context;
  const auto stream_after = [&](int tokens, std::string reason) {
    if (tokens < context) stage.kv_streaming = KvStreaming{tokens, context};
    planning.note("kv in RAM",
                  (stage.kv_streaming ? message("past {} tokens", tokens) : "never") +
                      (room.pipelined ? message(" for gpu:{}", *stage.card) : ""),
                  std::move(reason));
  };
  if (const auto asked = planning.options.kv_in_ram_after) return stream_after(*asked, "as asked");

  const StreamingTrade trade(room.layers, planning.model.selected_tokens, room.cache_bytes(stage.device_bytes),
                             room.page_bytes(), context);
  const int tokens = trade.break_even_tokens();
  if (tokens < context && planning.plan.prefix_cache.idle_bytes > 0) {
    return stream_after(context, "it would be faster in a long context, but RAM has no room for one");
  }
  stream_after(
      tokens,
      message("at {} tokens, the room would spare a token about {} of missed experts, for up to {} of KV over the link",
              context, byte_count(trade.spared_bytes(context)), byte_count(trade.fetched_bytes())));
}

}  // namespace

void choose_device_memory(Planning& planning) {
  for (std::size_t s = 0; s < planning.rooms.size(); ++s) {
    StagePlan& stage = planning.plan.stages[s];
    const Room& room = planning.rooms[s];
    if (room.card == nullptr) {
      stage.device_bytes =
          room.pipelined ? std::min(room.budget, useful_bytes(planning.plan, stage, room)) : room.budget;
    } else {
      take_card(planning, stage, room);
      if (room.layers.expert_bytes > 0) note_experts(planning, stage, room);
    }
  }
}

void choose_kv_streaming(Planning& planning) {
  Plan& plan = planning.plan;
  if (plan.on_cards() && planning.model.selected_tokens > 0) {
    for (std::size_t s = 0; s < plan.stages.size(); ++s) {
      if (plan.stages[s].page_bytes > 0) choose_streaming_for(planning, plan.stages[s], planning.rooms[s]);
    }
  } else if (planning.options.kv_in_ram_after) {
    plan.warnings.emplace_back("--kv-in-ram-after does nothing without a card and a model with sparse attention");
  }
}

}  // namespace varve
