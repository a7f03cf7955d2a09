#include "engine/vram_loan.h"

#include <algorithm>
#include <cmath>

#include "tiers/planner/budgets.h"

namespace varve {

std::optional<LoadOptions> UsualLoad::leaving(const VramReserves& reserves) const {
  std::map<int, double> taken_gib;  // two stages may share a card
  for (const StagePlan& stage : plan.stages) {
    if (stage.card) taken_gib[*stage.card] += vram_limit_for(stage.device_bytes);
  }
  LoadOptions less = options;
  less.context = plan.context;
  less.kv = plan.int8_kv ? KvType::kInt8 : KvType::kF16;
  less.device = {DeviceChoice::Kind::kGpu};
  less.vram_gib.clear();
  less.split.clear();
  bool shrinks = false;
  for (const StagePlan& stage : plan.stages) {
    if (!stage.card) continue;
    const int card = *stage.card;
    const double reserve_gib = reserves.contains(card) ? reserves.at(card) / 1024.0 : 0;
    const double left_gib = std::ldexp(static_cast<double>(machine.cards[card].free_bytes), -30) - reserve_gib;
    const double share = reserve_gib > 0 ? std::min(left_gib / taken_gib[card], 1.0) : 1;
    shrinks = shrinks || share < 1;
    less.device.cards.push_back(card);
    less.vram_gib.push_back(share * vram_limit_for(stage.device_bytes));
    if (plan.on_cards() && plan.stages.size() > 1) less.split.push_back(stage.end_layer - stage.first_layer);
  }
  return shrinks ? std::optional(less) : std::nullopt;
}

bool UsualLoad::can_spare(const VramReserves& reserves) const {
  try {
    if (const std::optional<LoadOptions> less = leaving(reserves)) plan_model(file, machine, *less);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace varve
