// How much RAM the experts get, and so how many of them stay on disk.

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/planning.h"

namespace varve {
namespace {

/// With less than an eighth of the experts in RAM, nearly every miss would wait for the disk.
Bytes least_for(Bytes expert_bytes) { return expert_bytes / 8; }

/// Prompts and contexts may borrow half of a card, and what they displace goes to RAM.
Bytes useful_for(const Room& room) {
  const Bytes experts = room.layers.expert_bytes;
  return room.card == nullptr ? experts : std::min(experts, left_of(experts, room.spare / 2) + least_for(experts));
}

/// What RAM must hold besides experts.
Bytes others_of(const Planning& planning) {
  const Room& room = planning.rooms.front();
  return room.card != nullptr ? 0 : room.layers.dense_bytes + planning.least_spare_bytes(room);
}

const char* remedy(const Planning& planning) {
  const Bytes available = planning.machine.available_ram_bytes;
  return capped(available, planning.options.ram_gib) < available ? "raise --ram-gib" : "close other programs";
}

[[noreturn]] void refuse(const Planning& planning) {
  const Machine& machine = planning.machine;
  const Footprint model = planning.model.whole();
  const bool on_cards = planning.plan.on_cards();
  const Bytes least = least_for(model.expert_bytes), others = others_of(planning);
  std::string parts;
  if (least > 0) parts = message("{} of its {} of experts, ", byte_count(least), byte_count(model.expert_bytes));
  if (!on_cards) {
    parts += message("{} of dense weights, {} for a context of {} tokens, ", byte_count(model.dense_bytes),
                     byte_count(others - model.dense_bytes), planning.least_context());
  }
  const Bytes margin = margin_beside(least + others, kProcessBytes);
  const bool no_card_found = planning.options.device.kind == DeviceChoice::Kind::kAuto && machine.cards.empty();
  std::string remarks = no_card_found ? "\n  no card was found: " + machine.no_card_reason : "";
  for (const std::string& warning : planning.plan.warnings) remarks += "\n  " + warning;
  fail(
      "not enough RAM: the model needs {} ({}and {} for the program), and {} of {} is available. To run it, {}{} "
      "or choose a smaller quantisation{}",
      byte_count(least + others + margin), parts, byte_count(margin),
      byte_count(capped(machine.available_ram_bytes, planning.options.ram_gib)), byte_count(machine.ram_bytes),
      on_cards ? "" : planning.lesser_options(), remedy(planning), remarks);
}

void note_short_ram(Planning& planning) {
  Plan& plan = planning.plan;
  const Bytes experts = planning.model.whole().expert_bytes;
  Bytes on_disk = 0;
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const Room& room = planning.rooms[s];
    const Bytes cached = room.card != nullptr ? room.cache_bytes(plan.stages[s].device_bytes) : 0;
    on_disk += left_of(room.layers.expert_bytes, cached + plan.stages[s].expert_ram_bytes);
  }
  planning.note("RAM", message("{} for experts", byte_count(plan.total(&StagePlan::expert_ram_bytes))),
                message("it cannot hold all {}, so it keeps {}", byte_count(experts),
                        plan.on_cards() ? "the most used of those that the card lacks" : "those most in use"));
  planning.note("disk", message("{} of experts", byte_count(on_disk)),
                on_disk > 0 ? "read from the model's files whenever they are needed"
                            : "but a long prompt or context may push some there");

  const Bytes needed = experts + others_of(planning);
  const bool no_card_found =
      planning.options.device.kind == DeviceChoice::Kind::kAuto && planning.machine.cards.empty();
  plan.warnings.push_back(message(
      "RAM is short, so the model will be slower: {}. Full speed takes {} of available RAM; {}, or choose a smaller "
      "quantisation{}",
      on_disk > 0 ? message("{}% of the experts stay on disk, which must be an SSD", ceil_div(100 * on_disk, experts))
                  : "the CPU computes all the experts that the card lacks",
      byte_count(needed + margin_beside(needed, kProcessBytes)), remedy(planning),
      no_card_found ? ". No card was found: " + planning.machine.no_card_reason : ""));
}

}  // namespace

void choose_expert_ram(Planning& planning) {
  Plan& plan = planning.plan;
  const Bytes experts = planning.model.whole().expert_bytes, others = others_of(planning);
  const Bytes budget = ram_budget(planning.machine, planning.options);
  if (least_for(experts) + others > budget) refuse(planning);
  plan.short_of_ram = experts + others > budget;

  Bytes useful = 0;
  for (const Room& room : planning.rooms) useful += useful_for(room);
  // An eighth is left for contexts, or for the prompt cache and the file cache.
  const Bytes granted = std::min(useful, std::max((budget - others) / 8 * 7, least_for(experts)));
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    Room& room = planning.rooms[s];
    Bytes& bytes = plan.stages[s].expert_ram_bytes = room.layers.expert_bytes;
    if (!plan.short_of_ram) continue;
    const double share = static_cast<double>(useful_for(room)) / static_cast<double>(useful);
    bytes = static_cast<Bytes>(share * static_cast<double>(granted));
    room.beyond_ram = left_of(room.layers.expert_bytes, bytes);
    if (room.card != nullptr) continue;
    room.budget = budget - bytes;
    room.spare = room.budget - room.layers.dense_bytes;
  }
}

void note_expert_ram(Planning& planning) {
  const Footprint model = planning.model.whole();
  if (planning.plan.short_of_ram) {
    note_short_ram(planning);
  } else if (!planning.plan.on_cards()) {
    planning.note("RAM", byte_count(planning.rooms.front().layers.dense_bytes + model.expert_bytes),
                  message("for the weights; contexts may bring it to {}",
                          byte_count(planning.plan.stages.front().device_bytes + model.expert_bytes)));
  } else if (model.expert_bytes > 0) {
    planning.note("RAM", byte_count(model.expert_bytes),
                  "every expert, pinned so that the card can fetch it at full speed");
  }
}

}  // namespace varve
