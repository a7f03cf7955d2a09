#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/portable.h"
#include "tiers/plan.h"

namespace varve::testing {

/// Adds up what a plan promises from the model's own sizes, and holds it against the machine and the options.
inline void expect_sound(const Plan& plan, const Machine& machine, const ModelNeeds& model,
                         const PlanOptions& options) {
  int layer = 0;
  std::uint64_t ram = 0;
  std::map<int, std::uint64_t> vram;
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const StagePlan& stage = plan.stages[s];
    ASSERT_EQ(stage.first_layer, layer);
    ASSERT_GT(stage.end_layer, layer);
    layer = stage.end_layer;
    const Footprint part = model.part(stage.first_layer, stage.end_layer);
    const auto peak = [&](int states, int tokens, int rows) {
      return part.dense_bytes + states * part.state_bytes + model.activation_bytes(rows) +
             ceil_div(tokens, kPageTokens) * (plan.int8_kv ? part.int8_kv_page_bytes : part.kv_page_bytes);
    };
    EXPECT_LE(peak(3, plan.context, plan.chunk_steps.rows(plan.chunk_rows, plan.context)), stage.device_bytes);
    EXPECT_LE(peak(2 * plan.parallel + plan.checkpoints, 0, plan.chunk_rows), stage.device_bytes);
    EXPECT_TRUE(stage.expert_ram_bytes == part.expert_bytes || plan.short_of_ram);
    ram += stage.expert_ram_bytes + stage.parking_bytes;
    (stage.card ? vram[*stage.card] : ram) += stage.device_bytes;
    if (stage.card && !options.vram_gib.empty()) {
      const std::size_t seat = plan.on_cards() ? s : s - 1;
      EXPECT_LE(stage.device_bytes, std::ldexp(options.vram_gib[seat % options.vram_gib.size()], 30));
    }
  }
  EXPECT_EQ(layer, model.layer_count());
  for (const auto& [card, bytes] : vram) {
    EXPECT_EQ(machine.cards.at(card).fault, "");
    EXPECT_LT(bytes, machine.cards[card].free_bytes);
  }
  EXPECT_LT(ram, machine.available_ram_bytes);
  if (options.ram_gib) {
    EXPECT_LT(ram, std::ldexp(*options.ram_gib, 30));
  }
  EXPECT_EQ(plan.context, options.context.value_or(plan.context));
  EXPECT_GE(plan.context, options.context.value_or(4096));
  EXPECT_EQ(plan.parallel, options.parallel.value_or(plan.parallel));
  for (const Choice& choice : plan.choices) EXPECT_NE(choice.reason, "") << choice.subject;
}

}  // namespace varve::testing
