// Which devices run the model.

#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/planning.h"

namespace varve {
namespace {

/// Why a card is never chosen unless --device names it; empty if it may be.
std::string reason_to_pass_over(const Card& card) { return card.fault; }

void add_whole_model(Planning& planning, int card) {
  const std::vector<double>& limits = planning.options.vram_gib;
  const auto limit = limits.empty() ? std::nullopt : std::optional(limits.front());
  planning.add_stage(card, planning.model.layer_count(), vram_budget(planning.machine.cards[card], limit));
}

/// Empty if the card will do.
std::string shortage_on(Planning planning, int card) {
  add_whole_model(planning, card);
  const Room& room = planning.rooms.front();
  const Bytes least = planning.least_spare_bytes(room);
  if (room.layers.dense_bytes + least <= room.budget) return "";
  return message(
      "{} has {} of VRAM to give, but the model needs {}: {} of dense weights and {} for a context of {} tokens. To "
      "use it, {}{} or choose a smaller model",
      room.card->name, byte_count(room.budget), byte_count(room.layers.dense_bytes + least),
      byte_count(room.layers.dense_bytes), byte_count(least), planning.least_context(), planning.lesser_options(),
      planning.options.vram_gib.empty() ? "close other programs that use the card" : "raise --vram-gib");
}

void take_named_card(Planning& planning) {
  const Machine& machine = planning.machine;
  if (planning.options.device.cards.size() > 1) fail("Varve uses one card; name one, as in --device gpu:0");
  const int index = planning.options.device.cards.at(0), cards = static_cast<int>(machine.cards.size());
  if (cards == 0) fail("there is no gpu:{}: {}. Try --device cpu", index, machine.no_card_reason);
  if (index >= cards) fail("there is no gpu:{}: the last card is gpu:{}", index, cards - 1);
  const std::string& fault = machine.cards[index].fault;
  const std::string objection = fault.empty() ? shortage_on(planning, index) : fault;
  if (!objection.empty()) fail("cannot use gpu:{}: {}", index, objection);
  add_whole_model(planning, index);
}

/// Returns the reason.
std::string take_best_card(Planning& planning) {
  const std::vector<Card>& cards = planning.machine.cards;
  if (cards.empty()) return "no card: " + planning.machine.no_card_reason;
  std::vector<std::string> objections;
  std::optional<int> best;
  for (int index = 0; index < std::ssize(cards); ++index) {
    std::string objection = reason_to_pass_over(cards[index]);
    if (objection.empty()) objection = shortage_on(planning, index);
    if (!objection.empty()) {
      objections.push_back(message("not using gpu:{}, so the model will be slow: {}", index, objection));
    } else if (!best || cards[index].free_bytes > cards[*best].free_bytes) {
      best = index;
    }
  }
  if (!best) {
    planning.plan.warnings = std::move(objections);
    return "no card can run this model";
  }
  add_whole_model(planning, *best);
  return cards.size() == 1 ? "the only card" : "the usable card with the most free memory";
}

}  // namespace

void choose_devices(Planning& planning) {
  const Machine& machine = planning.machine;
  std::string reason = "as asked";
  if (planning.options.device.kind == DeviceChoice::Kind::kGpu) take_named_card(planning);
  if (planning.options.device.kind == DeviceChoice::Kind::kAuto) reason = take_best_card(planning);
  if (planning.rooms.empty()) {
    planning.add_stage(std::nullopt, planning.model.layer_count(),
                       left_of(ram_budget(machine, planning.options), planning.model.whole().expert_bytes));
  }
  const Card* card = planning.rooms.front().card;
  planning.note("device", planning.plan.devices() + ", " + (card != nullptr ? card->name : machine.cpu), reason);
}

}  // namespace varve
