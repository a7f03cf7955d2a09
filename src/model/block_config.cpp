#include "model/block_config.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "format/model_file.h"
#include "model/block_layers.h"
#include "model/config_keys.h"

namespace varve {
namespace {

// Far above any published drafter, and low enough that no product of sizes overflows.
constexpr int kMostLayers = 32, kMostHeads = 256, kLongestWindow = 1 << 15;

/// Whether the key holds this truth value, alone or in a list. Strata's converter writes them as words.
bool says(const Metadata& metadata, std::string_view key, bool wanted) {
  const auto found = metadata.entries().find(key);
  if (found == metadata.entries().end()) return false;
  const auto is_wanted = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      return wanted ? value == "true" || value == "True" : value == "false" || value == "False";
    } else {
      return (value != 0) == wanted;
    }
  };
  const auto holds = [&]<class T>(const T& value) {
    if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) {
      return std::ranges::any_of(value, is_wanted);
    } else {
      return is_wanted(value);
    }
  };
  return std::visit(holds, found->second);
}

[[noreturn]] void misfit(const ModelFile& file, const std::string& problem) {
  fail("{} cannot draft for this model: {}. Use the DFlash2 file that was made for it.", file.metadata().source(),
       problem);
}

std::vector<int> read_tapped_layers(const ModelFile& file, const Keys& keys, int trunk_layers) {
  const int entered =
      says(file.metadata(), "dflash.target_layer_inputs", false) ? 0 : 1;  // the layer after the one that is tapped
  std::vector<int> layers;
  for (const std::int64_t layer : keys.list("target_layers", 1, kMostLayers)) {
    if (layer < entered) keys.refuse("target_layers", message("holds {}", layer));
    if (layer - entered >= trunk_layers) {
      misfit(file, message("it reads what layer {} leaves, and the model has {}", layer - entered, trunk_layers));
    }
    layers.push_back(static_cast<int>(layer - entered));
  }
  return layers;
}

}  // namespace

int BlockConfig::slots() const { return window - 1 + kNarrowRows; }

int rows_of_block(int sequences, int longest) { return std::min(longest, kNarrowRows / sequences); }

bool is_block_drafter(const ModelFile& file) { return file.metadata().text_or("general.architecture", "") == "dflash"; }

BlockConfig read_block_config(const ModelFile& file, const ModelConfig& trunk) {
  const Metadata& metadata = file.metadata();
  const Keys keys(metadata, "dflash");
  if (!keys.has("selector_rank") && file.find("selector_hidden.weight") == nullptr) {
    fail("{} has no selector, so it is not DFlash2 but an earlier DFlash or a relative. Use a DFlash2 file.",
         metadata.source());
  }
  if (const int width = keys.count("embedding_length", 1, kMaxWidth); width != trunk.width) {
    misfit(file, message("its embedding_length is {}, and the model's is {}", width, trunk.width));
  }
  if (const std::int64_t tokens = file.tensor("selector_successor.weight").rows(); tokens != trunk.vocabulary) {
    misfit(file, message("its vocabulary is {}, and the model's is {}", tokens, trunk.vocabulary));
  }
  keys.expect("attention.key_length", kCellHeadSize);
  keys.expect("conv_kernel_size", 2);
  if (says(metadata, "dflash.attention.causal", true))
    keys.refuse("attention.causal", "is true, which is not supported");
  if (says(metadata, "dflash.attention.sliding_window_pattern", false)) {
    keys.refuse("attention.sliding_window_pattern", "leaves a layer without a window, which is not supported");
  }

  const int kv_heads = keys.count("attention.head_count_kv", 1, kMostHeads);
  const char* mask_key = keys.has("mask_token_id") ? "dflash.mask_token_id" : "tokenizer.ggml.mask_token_id";
  BlockConfig config{
      .width = trunk.width,
      .vocabulary = trunk.vocabulary,
      .layers = keys.count("block_count", 1, kMostLayers),
      .heads = keys.multiple("attention.head_count", kv_heads, kMostHeads),
      .kv_heads = kv_heads,
      .feed_forward_width = keys.width("feed_forward_length"),
      .window = keys.count("attention.sliding_window", 2, kLongestWindow),
      .rotary_base = keys.positive(keys.has("rope.frequency_base") ? "rope.frequency_base" : "rope.freq_base"),
      .epsilon = static_cast<float>(keys.positive("attention.layer_norm_rms_epsilon")),
      .block_rows = std::min(keys.count("block_size", 2, kLongestWindow), kLongestBlock),
      .mask_token = metadata.integer_within(mask_key, 0, trunk.vocabulary - 1),
      .convolution_group = keys.multiple("conv_group_size", 4, trunk.width),
      .selector_rank = keys.multiple("selector_rank", 4, kMaxWidth),
      .candidates = keys.count("selector_top_k", 1, kCandidates),
      .tapped_layers = read_tapped_layers(file, keys, trunk.layers())};
  if (config.width % config.convolution_group != 0) keys.refuse("conv_group_size", "does not divide the width");
  return config;
}

BlockSizes measure_block_drafter(const ModelFile& file, const ModelConfig& trunk) {
  const BlockConfig config = read_block_config(file, trunk);
  Arena memory;
  place_block_weights(file, config, memory);
  return {config, memory.peak(), ring_of(config).bytes()};
}

std::size_t BlockSizes::activation_bytes(int rows) const {
  const int cell_rows = std::min(rows, config.slots());
  Arena cells, blocks;
  carve_cell_making(config, std::min(cell_rows, kCellSliceRows), cells);
  carve_block_values(config, {1, kNarrowRows}, blocks);
  return sizeof(float) * cell_rows * config.tap_width() + std::max(cells.peak(), blocks.peak());
}

}  // namespace varve
