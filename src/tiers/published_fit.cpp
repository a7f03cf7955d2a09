#include "tiers/published_fit.h"

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/room.h"
#include "tiers/published_files.h"

namespace varve {
namespace {

constexpr const char* kColumns = "{:<24} {:>10}  {}";

/// Where the experts lie while one short request decodes.
std::string places_of_experts(const Plan& plan, const ModelNeeds& model) {
  std::uint64_t on_cards = 0, on_disk = 0;
  for (const StagePlan& stage : plan.stages) {
    const Room room{.model = &model, .layers = model.part(stage.first_layer, stage.end_layer)};
    const std::uint64_t experts = room.layers.expert_bytes;
    const std::uint64_t cached = stage.card ? std::min(experts, room.cache_bytes(stage.device_bytes)) : 0;
    on_cards += cached;
    on_disk += experts - std::min(experts, cached + stage.expert_ram_bytes);
  }
  const std::uint64_t all = model.whole().expert_bytes;
  const std::string in_vram = plan.on_cards() ? message(", {}% of experts in VRAM", 100 * on_cards / all) : "";
  if (on_disk > 0) return message("{}; slower: {}% on disk", in_vram, ceil_div(100 * on_disk, all));
  return in_vram + (plan.short_of_ram ? "; slower: RAM is short" : "");
}

std::string verdict_on(const ModelNeeds& model, const Machine& machine, const PlanOptions& options) {
  try {
    const Plan plan = make_plan(machine, model, options);
    return message("{}, {} tokens as {}{}", plan.devices(), plan.context, plan.int8_kv ? "int8" : "f16",
                   places_of_experts(plan, model));
  } catch (const Error& error) {
    const std::string reason = error.what();
    return "no: " + reason.substr(0, reason.find(". To "));  // the advice would be the same on every line
  }
}

}  // namespace

std::vector<std::string> published_file_lines(const Machine& machine, const PlanOptions& options) {
  std::vector<std::string> lines{message(kColumns, "Qwen3.8-Flash-Next", "Weights", "Plan, without a draft layer")};
  for (const PublishedFile& file : published_files()) {
    const ModelNeeds model = file.needs();
    lines.push_back(message(kColumns, message("{} {}", file.publisher, file.quantisation),
                            byte_count(model.whole().dense_bytes + model.whole().expert_bytes),
                            verdict_on(model, machine, options)));
  }
  return lines;
}

}  // namespace varve
