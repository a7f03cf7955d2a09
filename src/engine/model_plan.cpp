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
                     return sizes.activation_bytes(rows) + (sizes.draft ? sizes.draft->activation_bytes(rows) : 0);
                   }};
  for (int layer = 0; layer < config.layers(); ++layer) needs.layers.push_back(footprint_of(sizes, layer, kv_type));
  if (sizes.draft) needs.layers.back() += footprint_of(*sizes.draft, kv_type);
  if (fits_a_stub({0, KvType::kF16, config.attention.kv_heads, config.attention.head_size})) {
    needs.selected_tokens = config.attention.block_budget * kBlockTokens;
  }
  return needs;
}

Plan plan_with_draft(const Machine& machine, ModelSizes sizes, std::optional<ModelFile>& draft_file,
                     const PlanOptions& options, KvType kv_type) {
  const auto described = [&](const std::string& value, const std::string& reason) {
    Plan plan = make_plan(machine, needs_of(sizes, kv_type), options);
    plan.choices.push_back({"drafts", value, reason});
    return plan;
  };
  if (options.draft.kind == DraftChoice::Kind::kNone) return described("none", "--draft");
  if (!draft_file) return described("lookup", "no draft layer was found; --draft names one");
  std::string source = "the layer in " + draft_file->path().filename().string();
  // Drafts need not be exact, and a miss costs what its expert weighs.
  if (auto smaller = with_four_bit_experts(*draft_file, read_draft_config(*draft_file, sizes.config).block)) {
    draft_file = std::move(smaller);
    source += ", with its experts rounded to Q4_0";
  }
  try {
    sizes.draft = measure_draft(*draft_file, sizes.config);
    return described("layer and lookup", source);
  } catch (const Error&) {
    if (options.draft.kind == DraftChoice::Kind::kFile) throw;
  }
  sizes.draft.reset();
  draft_file.reset();
  return described("lookup", "there is no room for the draft layer");
}

}  // namespace varve
