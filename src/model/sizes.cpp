#include "model/sizes.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "model/draft_state.h"
#include "model/weights.h"

namespace varve {
namespace {

template <class Part>
std::size_t sum_over(const std::vector<LayerSizes>& layers, LayerRange range, Part part) {
  std::size_t sum = 0;
  for (int layer = range.first; layer < range.end; ++layer) sum += std::invoke(part, layers[layer]);
  return sum;
}

/// One attention layer's part of a page.
std::size_t page_part_bytes(const AttentionConfig& attention, KvType type) {
  return KvLayout{0, type, attention.kv_heads, attention.head_size}.end(attention.index_heads > 0);
}

LayerSizes sizes_of(const StageWeights& weights, const Arena& memory) {
  const auto* mixture = std::get_if<MixtureWeights>(&weights.layers.front().feed_forward);
  return {.dense_bytes = memory.peak(),
          .expert = mixture != nullptr ? mixture->bank.shape : FeedForward{},
          .state_bytes = weights.state_bytes};
}

}  // namespace

std::size_t DraftSizes::kv_page_bytes(KvType type) const { return page_part_bytes(config.model.attention, type); }

std::size_t DraftSizes::activation_bytes(int rows) const {
  const PassShape shape{.rows = std::min(rows, cell_slice_rows(rows)),
                        .context_bound = config.model.context_length,
                        .picked_rows = 1,
                        .choices = PassShape::Choices::kTokens};
  Arena arena;
  carve_cells(config.model, shape, arena);
  return arena.peak();
}

std::size_t ModelSizes::dense_bytes(LayerRange range) const {
  return sum_over(layers, range, &LayerSizes::dense_bytes);
}

std::size_t ModelSizes::expert_bytes(LayerRange range) const {
  return config.experts.count *
         sum_over(layers, range, [](const LayerSizes& layer) { return layer.expert.record_bytes(); });
}

std::size_t ModelSizes::state_bytes(LayerRange range) const {
  return sum_over(layers, range, &LayerSizes::state_bytes);
}

std::size_t ModelSizes::kv_page_bytes(LayerRange range, KvType type) const {
  const auto mixers = config.mixers.begin();
  return page_part_bytes(config.attention, type) *
         std::count(mixers + range.first, mixers + range.end, Mixer::kAttention);
}

std::size_t ModelSizes::activation_bytes(int rows) const {
  const StageRole role{.first = true, .has_ngram = config.ngram.has_value()};
  const PassShape shape{.rows = rows,
                        .segments = std::min(rows, kNarrowRows),
                        .context_bound = config.context_length,
                        .picked_rows = rows,
                        .choices = PassShape::Choices::kTokens};
  Arena arena;
  carve_activations(config, role, shape, carve_inputs(config, role, shape, arena).entering, arena);
  return arena.peak();
}

DraftSizes measure_draft(const ModelFile& draft_file, const ModelConfig& trunk) {
  DraftSizes sizes{.config = read_draft_config(draft_file, trunk)};
  TensorTable tensors(draft_file);  // leftovers do no harm here, since the trunk checks every draft
  Arena memory;
  const StageWeights weights = place_draft_weights(sizes.config, KvType::kF16, tensors, memory);
  sizes.layer = sizes_of(weights, memory);
  sizes.layer.state_bytes = DraftStateLayout{weights.state_bytes, trunk.residual_width()}.bytes();
  return sizes;
}

ModelSizes with_drafter(ModelSizes trunk, const ModelFile& draft_file) {
  if (is_block_drafter(draft_file)) {
    trunk.block_drafter = measure_block_drafter(draft_file, trunk.config);
  } else {
    trunk.draft = measure_draft(draft_file, trunk.config);
  }
  return trunk;
}

ModelSizes measure_model(const ModelFile& file, const ModelFile* draft_file) {
  ModelSizes sizes{.config = read_config(file)};
  const ModelConfig& config = sizes.config;
  TensorTable tensors(file);
  check_embedding(config, tensors);
  if (config.ngram) check_ngram_table(file, *config.ngram, tensors);

  for (int layer = 0; layer < config.layers(); ++layer) {
    Arena memory;
    const StageWeights weights = place_weights(config, {layer, layer + 1}, KvType::kF16, tensors, memory);
    sizes.layers.push_back(sizes_of(weights, memory));
  }
  for (int draft = 0; draft < config.draft_layers; ++draft) tensors.skip(message("blk.{}.", config.layers() + draft));
  tensors.refuse_leftovers();
  return draft_file != nullptr ? with_drafter(std::move(sizes), *draft_file) : sizes;
}

}  // namespace varve
