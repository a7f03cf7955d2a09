#include <algorithm>
#include <string>

#include "base/error.h"
#include "format/hugging_face/convert.h"
#include "format/hugging_face/json_file.h"

namespace varve::hugging_face {
namespace {

constexpr int kMostSize = 1 << 30;

/// Copies the text model's settings to their GGUF keys.
class ConfigConverter {
 public:
  ConfigConverter(const Metadata& config, Metadata& metadata)
      : config_(config), metadata_(metadata), text_(config.contains("text_config.hidden_size") ? "text_config." : "") {}

  void convert() {
    architecture_ = architecture();
    metadata_.set("general.architecture", architecture_);
    metadata_.set("general.tied_head",
                  config_.integer_or("tie_word_embeddings", config_.integer_or(text_ + "tie_word_embeddings", 0)));
    refuse_variants();
    copy("block_count", "num_hidden_layers");
    copy("context_length", "max_position_embeddings");
    copy("embedding_length", "hidden_size");
    set("attention.layer_norm_rms_epsilon", config_.number(text_ + "rms_norm_eps"));
    attention();
    if (architecture_ != "llama") delta_net();
    if (architecture_ == "qwen35moe") {
      copy("expert_count", "num_experts");
      copy("expert_used_count", "num_experts_per_tok");
      copy("expert_feed_forward_length", "moe_intermediate_size");
      copy("expert_shared_feed_forward_length", "shared_expert_intermediate_size");
    } else {
      copy("feed_forward_length", "intermediate_size");
    }
  }

 private:
  bool has(const std::string& key) const { return config_.contains(text_ + key); }
  std::int64_t size(const std::string& key) const { return config_.integer_within(text_ + key, 1, kMostSize); }
  void set(const std::string& key, Metadata::Value value) {
    metadata_.set(architecture_ + "." + key, std::move(value));
  }
  void copy(const std::string& key, const std::string& from) { set(key, size(from)); }

  /// transformers 5 moved the rotary settings into an object of their own.
  std::string rotary_key(const std::string& key) const {
    return text_ + (has("rope_parameters." + key) ? "rope_parameters." : "") + key;
  }

  std::string architecture() const {
    const std::string& type = config_.text("model_type");
    if (type == "qwen3_5" || type == "qwen3_5_text") return "qwen35";
    if (type == "qwen3_5_moe" || type == "qwen3_5_moe_text") return "qwen35moe";
    if (type == "llama") return "llama";
    fail(
        "{}: model_type is '{}', and Varve reads folders of qwen3_5, qwen3_5_moe and llama. Flash-Next needs a GGUF "
        "file.",
        config_.source(), type);
  }

  /// These change what a model computes without changing its tensors' names.
  void refuse_variants() const {
    const auto require_text = [&](const std::string& key, std::string_view only) {
      const std::string value = config_.text_or(key, only);
      if (value != only) {
        fail("{}: {} is '{}', and Varve runs only '{}'. Use a model that is not altered in this way.", config_.source(),
             key, value, only);
      }
    };
    require_text("quantization_config.quant_method", "none");
    require_text(text_ + "hidden_act", "silu");
    for (const char* key : {"rope_parameters.rope_type", "rope_scaling.rope_type", "rope_scaling.type"}) {
      require_text(text_ + key, "default");
    }
  }

  void attention() {
    const std::int64_t heads = size("num_attention_heads");
    const std::int64_t head_size = has("head_dim") ? size("head_dim") : size("hidden_size") / heads;
    set("attention.head_count", heads);
    set("attention.head_count_kv", has("num_key_value_heads") ? size("num_key_value_heads") : heads);
    set("attention.key_length", head_size);
    set("attention.value_length", head_size);

    const bool plain = architecture_ == "llama";
    const double share = config_.number_or(rotary_key("partial_rotary_factor"), plain ? 1 : 0.25);
    set("rope.dimension_count", static_cast<std::int64_t>(static_cast<double>(head_size) * std::clamp(share, 0., 1.)));
    set("rope.freq_base", config_.number_or(rotary_key("rope_theta"), 10000));
    if (plain) return;
    std::vector<std::int64_t> sections = {11, 11, 10};
    if (const std::string key = rotary_key("mrope_section"); config_.contains(key)) sections = config_.integers(key);
    sections.resize(4);
    set("rope.dimension_sections", sections);
  }

  void delta_net() {
    copy("ssm.conv_kernel", "linear_conv_kernel_dim");
    copy("ssm.state_size", "linear_key_head_dim");
    copy("ssm.group_count", "linear_num_key_heads");
    copy("ssm.time_step_rank", "linear_num_value_heads");
    set("ssm.inner_size", size("linear_num_value_heads") * size("linear_value_head_dim"));
    set("full_attention_interval", config_.integer_or(text_ + "full_attention_interval", 4));
    if (!has("layer_types")) return;
    std::vector<std::int64_t> recurrent;
    for (const std::string& type : config_.texts(text_ + "layer_types")) {
      recurrent.push_back(type == "linear_attention" ? 1 : 0);
    }
    set("attention.recurrent_layers", recurrent);
  }

  const Metadata& config_;
  Metadata& metadata_;
  std::string text_;  // the prefix of the text model's keys
  std::string architecture_;
};

void convert_sampling(const Metadata& generation, Metadata& metadata) {
  for (const auto& [key, from] : {std::pair{"temp", "temperature"},
                                  {"top_k", "top_k"},
                                  {"top_p", "top_p"},
                                  {"min_p", "min_p"},
                                  {"penalty_repeat", "repetition_penalty"}}) {
    const auto found = generation.entries().find(from);
    if (found != generation.entries().end()) metadata.set(std::string("general.sampling.") + key, found->second);
  }
}

}  // namespace

void convert_config(const std::filesystem::path& folder, Metadata& metadata) {
  const Metadata config = read_settings(folder / "config.json");
  ConfigConverter(config, metadata).convert();
  convert_sampling(read_settings_if_present(folder / "generation_config.json"), metadata);
  metadata.set("general.name", std::filesystem::canonical(folder).filename().string());
}

}  // namespace varve::hugging_face
