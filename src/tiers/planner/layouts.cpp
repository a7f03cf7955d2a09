#include "tiers/planner/layouts.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/prediction.h"

namespace varve {
namespace {

/// Agents spend about twice as long decoding as reading.
double cost_of(const Layout& layout) { return std::cbrt(layout.window * layout.window * layout.long_prompt); }

/// Empty if the stage fits.
std::string shortage_of(const Planning& planning, const StagePlan& stage, const Room& room) {
  const Bytes least = planning.least_spare_bytes(room);
  if (room.layers.dense_bytes + least <= room.budget) return "";
  return message(
      "{} has {} of VRAM to give, but {} {}: {} of dense weights and {} for a context of {} tokens. To use it, {}{}{} "
      "or choose a smaller model",
      room.card->name, byte_count(room.budget),
      room.pipelined ? message("layers {} to {} need", stage.first_layer, stage.end_layer - 1) : "the model needs",
      byte_count(room.layers.dense_bytes + least), byte_count(room.layers.dense_bytes), byte_count(least),
      planning.least_context(), planning.options.split.empty() ? "" : "change --split, ", planning.lesser_options(),
      planning.options.vram_gib.empty() ? "close other programs that use the card" : "raise --vram-gib");
}

/// Each gets at least one layer.
void share_by_memory(std::vector<Seat>& seats, int layers) {
  double budgets = 0;
  for (const Seat& seat : seats) budgets += static_cast<double>(seat.budget) + 1;
  for (int later = static_cast<int>(seats.size()); Seat& seat : seats) {
    const double budget = static_cast<double>(seat.budget) + 1;
    const auto share = static_cast<int>(std::lround(layers * budget / std::max(budgets, budget)));
    seat.layers = --later == 0 ? layers : std::clamp(share, 1, layers - later);
    layers -= seat.layers;
    budgets -= budget;
  }
}

}  // namespace

bool Layout::matches(const Layout& other) const {
  return context >= other.context && (!int8_kv || other.int8_kv) && window <= other.window &&
         short_prompt <= other.short_prompt;
}

bool Layout::faster_than(const Layout& other) const {
  constexpr double kNoise = 1.01;
  return cost_of(*this) * kNoise < cost_of(other);
}

void add_stages(Planning& planning, const std::vector<Seat>& seats) {
  for (int end_layer = planning.placed_layers(); const Seat& seat : seats)
    planning.add_stage(seat.card, end_layer += seat.layers, seat.budget);
}

Layout assess(Planning planning, std::vector<Seat> seats) {
  const std::size_t first_card = planning.rooms.size();
  add_stages(planning, seats);
  Layout layout{std::move(seats)};
  for (std::size_t s = first_card; s < planning.rooms.size(); ++s) {
    layout.shortage = shortage_of(planning, planning.plan.stages[s], planning.rooms[s]);
    if (layout.shortage.empty()) continue;
    layout.short_card = planning.plan.stages[s].card;
    return layout;
  }
  choose_expert_ram(planning);
  const std::vector<Room> untouched(planning.rooms.begin() + static_cast<int>(first_card), planning.rooms.end());
  fit_context(planning);
  layout.context = planning.plan.context;
  layout.int8_kv = planning.plan.int8_kv;
  layout.window = window_seconds(untouched, planning.machine);
  layout.short_prompt = prompt_seconds(untouched, kShortPromptTokens, planning.plan.chunk_rows);
  layout.long_prompt = prompt_seconds(untouched, kLongPromptTokens, planning.plan.chunk_rows);
  return layout;
}

bool is_better(const Layout& layout, const Layout& held, const Layout& alone) {
  const auto merits = [&](const Layout& each) {
    return std::tuple(each.fits(), !alone.fits() || each.matches(alone), each.context, !each.int8_kv);
  };
  if (!layout.fits()) return false;
  return merits(layout) == merits(held) ? layout.faster_than(held) : merits(layout) > merits(held);
}

// Each border in turn goes to its best place between its neighbours. With two cards, that tries every split.
Layout best_split(const Planning& planning, std::vector<Seat> seats, const Layout& alone) {
  share_by_memory(seats, planning.model.layer_count() - planning.placed_layers());
  Layout best = assess(planning, seats);
  for (std::size_t round = 1; round < std::min<std::size_t>(seats.size(), 4); ++round) {
    for (std::size_t border = 1; border < seats.size(); ++border) {
      seats = best.seats;
      const int shared = seats[border - 1].layers + seats[border].layers;
      for (int before = 1; before < shared; ++before) {
        seats[border - 1].layers = before;
        seats[border].layers = shared - before;
        if (Layout layout = assess(planning, seats); is_better(layout, best, alone)) best = std::move(layout);
      }
    }
  }
  return best;
}

}  // namespace varve
