#include "model/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "format/model_file.h"
#include "model/config_keys.h"
#include "ops/device.h"

namespace varve {
namespace {

// Far above any published model, and low enough that no product of sizes overflows.
constexpr int kMaxLayers = 256;
constexpr int kMaxHeads = 256;
constexpr int kMaxVocabulary = 1 << 22;
constexpr int kMaxContext = 1 << 30;

std::string read_architecture(const ModelFile& file) {
  const std::string& source = file.metadata().source();
  const std::string& architecture = file.metadata().text("general.architecture");
  if (architecture == "clip") {
    fail("{} is a vision encoder (an mmproj file), not a model. Name the model that it belongs to.", source);
  }
  if (architecture == "dflash") {
    fail("{} is a drafter (a DFlash file), not a model. Name the model that it belongs to, and give this to --draft.",
         source);
  }
  const auto has_tensor_like = [&](std::string_view part) {
    return std::ranges::any_of(file.tensors(),
                               [&](const Tensor& tensor) { return tensor.name().find(part) != std::string::npos; });
  };
  if (architecture.ends_with("-mtp") || (has_tensor_like(".nextn.") && !has_tensor_like("blk.0."))) {
    fail("{} holds only a draft layer (an MTP file), not a model. Name the model that it belongs to.", source);
  }
  if (architecture != "qwen4exp" && architecture != "qwen35" && architecture != "qwen35moe" &&
      architecture != "llama") {
    fail("{}: general.architecture is \"{}\". Varve runs qwen4exp, qwen35, qwen35moe and small llama models.", source,
         architecture);
  }
  return architecture;
}

int read_vocabulary(const ModelFile& file) {
  const Tensor& embedding = file.tensor("token_embd.weight");
  if (embedding.rows() > kMaxVocabulary) {
    fail("{}: token_embd.weight has {} rows, but at most {} are supported.", file.metadata().source(), embedding.rows(),
         kMaxVocabulary);
  }
  const Metadata& metadata = file.metadata();
  const char* tokens = "tokenizer.ggml.tokens";
  if (metadata.contains(tokens) && std::ssize(metadata.texts(tokens)) > embedding.rows()) {
    fail("{}: {} has {} entries, but token_embd.weight only {} rows. The file is damaged; download it again.",
         metadata.source(), tokens, metadata.texts(tokens).size(), embedding.rows());
  }
  return static_cast<int>(embedding.rows());
}

std::vector<Mixer> read_mixers(const Keys& keys, int layers) {
  std::vector<Mixer> mixers(layers, Mixer::kDeltaNet);
  if (keys.has("attention.recurrent_layers")) {
    const auto& recurrent = keys.list("attention.recurrent_layers", layers, kMaxLayers);
    for (int layer = 0; layer < layers; ++layer) {
      if (recurrent[layer] == 0) mixers[layer] = Mixer::kAttention;
    }
  } else {
    const int interval = keys.count("full_attention_interval", 1, kMaxLayers);
    for (int layer = interval - 1; layer < layers; layer += interval) mixers[layer] = Mixer::kAttention;
  }
  return mixers;
}

RotaryConfig read_rotary(const Keys& keys) {
  RotaryConfig rotary{.dims = keys.multiple("rope.dimension_count", 8, kIndexHeadSize),
                      .base = keys.positive("rope.freq_base")};
  const auto& sections = keys.list("rope.dimension_sections", 3, 4);
  for (int axis = 0; axis < 3; ++axis) {
    if (sections[axis] < 0 || sections[axis] > rotary.dims / 2) {
      keys.refuse("rope.dimension_sections",
                  message("gives an axis {} of the {} pairs", sections[axis], rotary.dims / 2));
    }
    rotary.sections[axis] = static_cast<int>(sections[axis]);
  }
  return rotary;
}

Stretch read_stretch(const Keys& keys, int context_length) {
  const Stretch none{.trained_context = context_length};
  if (!keys.has("rope.scaling.type")) {
    for (const char* factor : {"rope.scaling.factor", "rope.scale_linear"}) {  // without a type, these scale linearly
      if (keys.has(factor) && keys.positive(factor) != 1)
        keys.refuse(factor, "scales positions, which is not supported");
    }
  }
  const std::string type = keys.text_or("rope.scaling.type", "none");
  if (type == "none") return none;
  if (type != "yarn") keys.refuse("rope.scaling.type", message("is {}, but only none and yarn are supported", type));
  for (const std::string variant : {"attn_factor", "yarn_attn_factor", "yarn_beta_fast", "yarn_beta_slow",
                                    "yarn_ext_factor", "yarn_log_multiplier"}) {
    if (keys.has("rope.scaling." + variant)) keys.refuse("rope.scaling." + variant, "asks for another kind of YaRN");
  }
  const double factor = keys.positive("rope.scaling.factor");
  if (factor < 1) keys.refuse("rope.scaling.factor", message("is {}, but must be at least 1", factor));
  return {factor, keys.count("rope.scaling.original_context_length", 1, kMaxContext)};
}

AttentionConfig read_heads(const Keys& keys) {
  const int kv_heads = keys.count("attention.head_count_kv", 1, kMaxHeads);
  return {.heads = keys.multiple("attention.head_count", kv_heads, kMaxHeads), .kv_heads = kv_heads};
}

void read_indexer(const Keys& keys, ModelConfig& config) {
  const auto& ratios = keys.list("attention.compress_ratios", config.layers(), kMaxLayers);
  for (int layer = 0; layer < config.layers(); ++layer) {
    if (config.mixers[layer] == Mixer::kAttention && ratios[layer] != kBlockTokens) {
      keys.refuse("attention.compress_ratios",
                  message("is {} for layer {}, but only {} is supported", ratios[layer], layer, kBlockTokens));
    }
  }
  keys.expect("attention.indexer.key_length", kIndexHeadSize);
  config.attention.index_heads = keys.count("attention.indexer.head_count", 1, kMaxHeads);
  config.attention.block_budget = keys.multiple("attention.indexer.top_k", kBlockTokens, kMaxWidth) / kBlockTokens;
}

DeltaConfig read_delta(const Keys& keys) {
  keys.expect("ssm.state_size", kDeltaHeadSize);
  keys.expect("ssm.conv_kernel", kConvolutionTaps);
  const int key_heads = keys.count("ssm.group_count", 1, kMaxHeads);
  const DeltaConfig delta{key_heads, keys.multiple("ssm.time_step_rank", key_heads, kMaxHeads)};
  keys.expect("ssm.inner_size", delta.value_width());
  return delta;
}

ExpertsConfig read_experts(const Keys& keys) {
  const int count = keys.count("expert_count", 1, kMaxExperts);
  return {.count = count,
          .used = keys.count("expert_used_count", 1, std::min(count, kMaxExpertsUsed)),
          .width = keys.width("expert_feed_forward_length"),
          .shared_width = keys.width("expert_shared_feed_forward_length")};
}

NgramConfig read_ngram(const Keys& keys, const ModelConfig& config) {
  keys.expect("ple.conv_kernel", kNgramTaps);
  const std::int64_t layer = keys.list("ple.layers", 1, 1).front();
  if (layer < 0 || layer >= config.layers()) {
    keys.refuse("ple.layers", message("names layer {}, but there are {}", layer, config.layers()));
  }
  NgramConfig ngram{.layer = static_cast<int>(layer),
                    .row_width = keys.width("embedding_length_per_layer_input"),
                    .hash = {.reset_token = keys.count("ple.eos_token_id", 0, kMaxVocabulary)}};
  ngram.image_token =
      keys.has("ple.image_token_id") ? keys.count("ple.image_token_id", 0, kMaxVocabulary) : ngram.hash.reset_token;

  const int longest = keys.count("ple.ngram_size", 2, kLongestNgram);
  const auto& multipliers = keys.list("ple.layer_multipliers", longest, longest);
  ngram.hash.multipliers.assign(multipliers.begin(), multipliers.end());

  const int heads = (longest - 1) * keys.count("ple.heads_per_ngram", 1, kMaxHeads);
  const auto& offsets = keys.list("ple.head_offsets", heads, heads);
  const auto& sizes = keys.list("ple.head_vocab_sizes", heads, heads);
  constexpr std::int64_t kMaxRows = std::numeric_limits<std::int32_t>::max();
  for (int head = 0; head < heads; ++head) {
    if (offsets[head] < 0 || offsets[head] > kMaxRows)
      keys.refuse("ple.head_offsets", message("holds {}", offsets[head]));
    if (sizes[head] < 1 || sizes[head] > kMaxRows)
      keys.refuse("ple.head_vocab_sizes", message("holds {}", sizes[head]));
    ngram.hash.heads.push_back({static_cast<std::uint64_t>(offsets[head]), static_cast<std::uint64_t>(sizes[head])});
  }
  return ngram;
}

int read_llama_head_size(const Keys& keys, const ModelConfig& config) {
  const bool stated = keys.has("attention.key_length");
  const std::string key = stated ? "attention.key_length" : "embedding_length";
  const int size = stated ? keys.count(key, 1, kMaxWidth) : config.width / config.attention.heads;
  if (size != 64 && size != 128)
    keys.refuse(key, message("makes heads of {}, but only 64 and 128 are supported", size));
  if (keys.has("attention.value_length")) keys.expect("attention.value_length", size);
  return size;
}

void read_llama(const Keys& keys, int layers, ModelConfig& config) {
  if (keys.has("expert_count")) keys.expect("expert_count", 0);
  const int head_size = read_llama_head_size(keys, config);
  keys.expect("rope.dimension_count", head_size);
  config.mixers.assign(layers, Mixer::kAttention);
  config.rotary = {.dims = head_size, .base = keys.positive("rope.freq_base")};
  config.attention.head_size = head_size;
  config.attention.normalised = false;
  config.attention.gated = false;
  config.feed_forward_width = keys.width("feed_forward_length");
}

void read_qwen(const Keys& keys, int layers, ModelConfig& config) {
  keys.expect("attention.key_length", kAttentionHeadSize);
  keys.expect("attention.value_length", kAttentionHeadSize);
  config.mixers = read_mixers(keys, layers);
  config.rotary = read_rotary(keys);
  config.delta = read_delta(keys);
  if (config.architecture == "qwen35") {
    config.feed_forward_width = keys.width("feed_forward_length");
  } else {
    config.experts = read_experts(keys);
  }
  if (config.architecture == "qwen4exp") {
    config.streams = keys.count("hyper_connection.count", 1, kMaxStreams);
    config.hyper_rank = keys.width("hyper_connection.low_rank");
    config.delta.gate = DeltaGate::kSigmoid;
    read_indexer(keys, config);
    config.ngram = read_ngram(keys, config);
  }
}

}  // namespace

double RotaryConfig::frequency(int pair) const {
  // Pairs that turn 32 times in the trained context are left alone, and those that turn less than once slowed in full.
  const auto pair_turning = [&](double turns) {
    return dims * std::log(stretch.trained_context / (2 * std::numbers::pi * turns)) / (2 * std::log(base));
  };
  const double plain = std::pow(base, -2.0 * pair / dims);
  if (stretch.factor == 1) return plain;
  const double first = std::max(std::floor(pair_turning(32)), 0.0);
  const double last = std::min(std::ceil(pair_turning(1)), dims - 1.0);
  const double share = std::clamp((pair - first) / std::max(last - first, 1.0), 0.0, 1.0);
  return std::lerp(plain, plain / stretch.factor, share);
}

double RotaryConfig::amplitude() const { return 1 + 0.1 * std::log(stretch.factor); }

ModelConfig read_config(const ModelFile& file) {
  ModelConfig config{.architecture = read_architecture(file), .vocabulary = read_vocabulary(file)};
  const Keys keys(file.metadata(), config.architecture);

  const int blocks = keys.count("block_count", 1, kMaxLayers);
  if (keys.has("nextn_predict_layers")) config.draft_layers = keys.count("nextn_predict_layers", 0, blocks - 1);
  config.context_length = keys.count("context_length", 1, kMaxContext);
  config.width = keys.width("embedding_length");
  config.epsilon = static_cast<float>(keys.positive("attention.layer_norm_rms_epsilon"));
  config.attention = read_heads(keys);

  const int layers = blocks - config.draft_layers;
  if (config.architecture == "llama") {
    read_llama(keys, layers, config);
  } else {
    read_qwen(keys, layers, config);
  }
  config.rotary.stretch = read_stretch(keys, config.context_length);
  return config;
}

ModelFile with_yarn(const ModelFile& file, double factor) {
  const ModelConfig config = read_config(file);
  const int trained = config.rotary.stretch.trained_context;
  Metadata metadata = file.metadata();
  const auto set = [&](const char* key, Metadata::Value value) {
    metadata.set(config.architecture + "." + key, std::move(value));
  };
  set("rope.scaling.type", "yarn");
  set("rope.scaling.factor", factor);
  set("rope.scaling.original_context_length", std::int64_t{trained});
  set("context_length", static_cast<std::int64_t>(std::min<double>(factor * trained, kMaxContext)));
  return {file.path(), std::move(metadata), file.tensors()};
}

DraftConfig read_draft_config(const ModelFile& file, const ModelConfig& trunk) {
  const Metadata& metadata = file.metadata();
  const auto expect_same = [&](const std::string& what, const auto& found, const auto& wanted) {
    if (found == wanted) return;
    fail("{} cannot draft for this model: its {} is {}, and the model's is {}. Use the model's own MTP file.",
         metadata.source(), what, found, wanted);
  };
  expect_same("architecture", metadata.text("general.architecture"), trunk.architecture);
  const Keys keys(metadata, trunk.architecture);
  const int blocks = keys.count("block_count", 1, kMaxLayers);
  const int draft_layers = keys.has("nextn_predict_layers") ? keys.count("nextn_predict_layers", 0, blocks) : 0;
  if (draft_layers == 0 || trunk.architecture == "llama") {
    fail("{} holds no draft layer. Name an MTP file, such as mtp-*.gguf.", metadata.source());
  }
  expect_same("embedding_length", keys.width("embedding_length"), trunk.width);
  expect_same("attention.head_count", read_heads(keys).heads, trunk.attention.heads);
  if (const Tensor* embedding = file.find("token_embd.weight")) {
    expect_same("vocabulary", embedding->rows(), trunk.vocabulary);
  }

  DraftConfig draft{.model = trunk, .block = blocks - draft_layers};
  draft.model.mixers.assign(1, Mixer::kAttention);
  draft.model.ngram.reset();
  if (trunk.experts.count > 0) draft.model.experts = read_experts(keys);  // a pruned trunk has fewer
  if (file.find(message("blk.{}.indexer.k_proj.weight", draft.block)) == nullptr) draft.model.attention.index_heads = 0;
  return draft;
}

}  // namespace varve
