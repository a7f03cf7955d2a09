#include "engine/model_plan.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "engine/rounded_weights.h"
#include "ops/page_stub.h"

namespace varve {
namespace {

Footprint footprint_of(const ModelSizes& sizes, int layer, KvType kv_type) {
  const LayerRange range{layer, layer + 1};
  return {.dense_bytes = sizes.dense_bytes(range),
          .expert_bytes = sizes.expert_bytes(range),
          .largest_bank_bytes = sizes.expert_bytes(range),
          .token_dense_bytes = sizes.dense_bytes(range),
          .token_expert_bytes = sizes.layers[layer].expert.record_bytes() * sizes.config.experts.used,
          .state_bytes = sizes.state_bytes(range),
          .kv_page_bytes = sizes.kv_page_bytes(range, kv_type),
          .int8_kv_page_bytes = sizes.kv_page_bytes(range, KvType::kInt8)};
}

Footprint footprint_of(const DraftSizes& draft, KvType kv_type) {
  return {.dense_bytes = draft.layer.dense_bytes,
          .expert_bytes = draft.expert_bytes(),
          .state_bytes = draft.layer.state_bytes,
          .kv_page_bytes = draft.kv_page_bytes(kv_type),
          .int8_kv_page_bytes = draft.kv_page_bytes(KvType::kInt8)};
}

}  // namespace

ModelNeeds needs_of(const ModelSizes& sizes, KvType kv_type) {
  const ModelConfig& config = sizes.config;
  ModelNeeds needs{.context_length = config.context_length,
                   .residual_bytes = sizeof(float) * config.residual_width(),
                   .activation_bytes = [sizes](int rows) {
                     return sizes.activation_bytes(rows) + (sizes.draft ? sizes.draft->activation_bytes(rows) : 0) +
                            (sizes.block_drafter ? sizes.block_drafter->activation_bytes(rows) : 0);
                   }};
  for (int layer = 0; layer < config.layers(); ++layer) needs.layers.push_back(footprint_of(sizes, layer, kv_type));
  if (sizes.draft) needs.layers.back() += footprint_of(*sizes.draft, kv_type);
  if (const auto& drafter = sizes.block_drafter) {
    needs.layers.back() += {.dense_bytes = drafter->dense_bytes, .state_bytes = drafter->state_bytes};
  }
  if (fits_a_stub({0, KvType::kF16, config.attention.kv_heads, config.attention.head_size})) {
    needs.selected_tokens = config.attention.block_budget * kBlockTokens;
  }
  return needs;
}

Plan plan_with_draft(const Machine& machine, const ModelSizes& trunk, std::optional<ModelFile>& draft_file,
                     const PlanOptions& options, KvType kv_type) {
  const auto described = [&](const ModelSizes& sizes, const std::string& value, const std::string& reason) {
    Plan plan = make_plan(machine, needs_of(sizes, kv_type), options);
    plan.choices.push_back({"drafts", value, reason});
    return plan;
  };
  if (options.draft.kind == FileChoice::Kind::kNone) return described(trunk, "none", "--draft");
  if (!draft_file) return described(trunk, "lookup", "no draft layer was found; --draft names one");
  const bool in_blocks = is_block_drafter(*draft_file);
  std::string source = message("{} in {}", in_blocks ? "DFlash2" : "the layer", draft_file->path().filename().string());
  // Drafts need not be exact, and a miss costs what its expert weighs.
  if (auto smaller = in_blocks
                         ? std::nullopt
                         : with_four_bit_experts(*draft_file, read_draft_config(*draft_file, trunk.config).block)) {
    draft_file = std::move(smaller);
    source += ", with its experts rounded to Q4_0";
  }
  try {
    Plan plan =
        described(with_drafter(trunk, *draft_file), in_blocks ? "blocks and lookup" : "layer and lookup", source);
    // It is not worth having layers on the CPU for.
    const bool crowds_out = !plan.on_cards() && described(trunk, "", "").on_cards();
    if (!crowds_out || options.draft.kind == FileChoice::Kind::kFile) return plan;
  } catch (const Error&) {
    if (options.draft.kind == FileChoice::Kind::kFile) throw;
  }
  draft_file.reset();
  return described(trunk, "lookup",
                   in_blocks ? "there is no room for DFlash2" : "there is no room for the draft layer");
}

}  // namespace varve
