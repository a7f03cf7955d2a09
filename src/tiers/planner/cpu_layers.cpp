#include "tiers/planner/cpu_layers.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace varve {
namespace {

/// Coding agents need this much, so it is worth a few more layers on the CPU.
constexpr int kFairContext = 32768;

/// False if RAM does not hold them.
bool place_on_cpu(Planning& planning, int layers) {
  planning.add_stage(std::nullopt, layers, ram_budget(planning.machine, planning.options));
  const Room& room = planning.rooms.front();
  return room.layers.dense_bytes + planning.least_spare_bytes(room) <= room.budget;
}

}  // namespace

std::optional<Layout> with_layers_on_cpu(const Planning& planning, const std::vector<Seat>& seats, bool named,
                                         const Layout& on_cards) {
  const int wanted = planning.options.context.value_or(std::min(planning.model.context_length, kFairContext));
  int longest = on_cards.fits() ? on_cards.context : 0;
  if (planning.model.whole().expert_bytes > 0 || !planning.options.split.empty()) return std::nullopt;

  std::optional<Layout> best;
  for (int layers = 1; layers < planning.model.layer_count() && longest < wanted; ++layers) {
    Planning rest = planning;
    if (!place_on_cpu(rest, layers)) break;
    const int most = std::min(static_cast<int>(seats.size()), planning.model.layer_count() - layers);
    for (int count = named ? static_cast<int>(seats.size()) : 1; count <= most; ++count) {
      Layout layout = best_split(rest, {seats.begin(), seats.begin() + count}, Layout{.short_card = 0});
      if (!layout.fits() || layout.context <= longest) continue;
      longest = layout.context;
      best = std::move(layout);
    }
  }
  return best;
}

void add_cpu_layers(Planning& planning, const Layout& layout) {
  int layers = planning.model.layer_count();
  for (const Seat& seat : layout.seats) layers -= seat.layers;
  if (layers == 0) return;
  place_on_cpu(planning, layers);
  planning.plan.warnings.push_back(
      message("the CPU computes {} of {} layers, so the model will be slower, and prompts much slower. To avoid that, "
              "{}choose a smaller quantisation",
              layers, planning.model.layer_count(), planning.options.context ? "lower --context or " : ""));
}

}  // namespace varve
