#include "tiers/published_fit.h"

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/room.h"
#include "tiers/published_files.h"

namespace varve {
namespace {

constexpr const char* kColumns = "{:<24} {:>10}  {}";

/// Where the experts lie while one short request decodes.
Fit fit_of_plan(const Plan& plan, const ModelNeeds& model) {
  std::uint64_t on_cards = 0, on_disk = 0;
  for (const StagePlan& stage : plan.stages) {
    const Room room{.model = &model, .layers = model.part(stage.first_layer, stage.end_layer)};
    const std::uint64_t experts = room.layers.expert_bytes;
    const std::uint64_t cached = stage.card ? std::min(experts, room.cache_bytes(stage.device_bytes)) : 0;
    on_cards += cached;
    on_disk += experts - std::min(experts, cached + stage.expert_ram_bytes);
  }
  const std::uint64_t all = model.whole().expert_bytes;
  Fit fit{.context = plan.context,
          .on_cards = plan.on_cards(),
          .short_of_ram = plan.short_of_ram,
          .percent_on_disk = on_disk > 0 ? static_cast<int>(ceil_div(100 * on_disk, all)) : 0,
          .verdict = message("{}, {} tokens as {}", plan.devices(), plan.context, plan.int8_kv ? "int8" : "f16")};
  if (plan.on_cards() && all > 0) fit.verdict += message(", {}% of experts in VRAM", 100 * on_cards / all);
  if (on_disk > 0) {
    fit.verdict += message("; slower: {}% on disk", fit.percent_on_disk);
  } else if (plan.short_of_ram) {
    fit.verdict += "; slower: RAM is short";
  }
  return fit;
}

}  // namespace

Fit fit_of(const ModelNeeds& model, const Machine& machine, const PlanOptions& options) {
  try {
    return fit_of_plan(make_plan(machine, model, options), model);
  } catch (const Error& error) {
    const std::string reason = error.what();
    return {.verdict = "no: " + reason.substr(0, reason.find(". To "))};  // the advice would be the same for all
  }
}

std::vector<std::string> published_file_lines(const Machine& machine, const PlanOptions& options) {
  std::vector<std::string> lines{message(kColumns, "Qwen3.8-Flash-Next", "Weights", "Plan, without a draft layer")};
  for (const PublishedFile& file : published_files()) {
    const ModelNeeds model = file.needs();
    lines.push_back(message(kColumns, message("{} {}", file.publisher, file.quantisation),
                            byte_count(model.whole().dense_bytes + model.whole().expert_bytes),
                            fit_of(model, machine, options).verdict));
  }
  return lines;
}

}  // namespace varve
