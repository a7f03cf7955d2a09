#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "format/pack.h"
#include "format/refusal.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Floats = std::vector<float>;
using Integers = std::vector<std::int64_t>;
using Texts = std::vector<std::string>;

// Two key heads and six value heads, all of size 2. With other counts, reordering the heads can be its own inverse.
constexpr std::string_view kTextConfig = R"({
  "hidden_size": 2, "num_hidden_layers": 2, "max_position_embeddings": 99, "rms_norm_eps": 1e-6,
  "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4, "intermediate_size": 5, "eos_token_id": 3,
  "layer_types": ["linear_attention", "full_attention"], "linear_conv_kernel_dim": 4,
  "linear_key_head_dim": 2, "linear_value_head_dim": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 6,
  "num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 1, "shared_expert_intermediate_size": 3,
  "rope_parameters": {"rope_type": "default", "rope_theta": 500, "partial_rotary_factor": 0.5, "mrope_section": [3, 2, 1]}
})";

constexpr std::string_view kTokenizer = R"({
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]},
  "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
  "added_tokens": [{"id": 3, "content": "<|endoftext|>", "special": true}, {"id": 4, "content": "<think>"}]
})";

constexpr std::string_view kTokenizerConfig = R"({
  "added_tokens_decoder": {"5": {"content": "<|im_end|>", "special": true}},
  "eos_token": "<|im_end|>", "bos_token": null, "chat_template": "inline"
})";

Floats values_of(const Tensor& tensor) {
  Floats values(tensor.elements());
  decode_file_blocks(tensor.type(), tensor.bytes().data(), values);
  return values;
}

class HuggingFace : public ::testing::Test {
 protected:
  struct Stored {
    Integers shape;  // the contiguous size last
    Floats values;   // whole numbers below 256, which BF16 holds exactly
    std::string dtype = "BF16";
  };

  HuggingFace() {
    config_ = {{"model_type", "qwen3_5_moe"}, {"tie_word_embeddings", true}, {"text_config", json::parse(kTextConfig)}};
    write_bytes(folder_ / "tokenizer.json", kTokenizer);
    write_bytes(folder_ / "tokenizer_config.json", kTokenizerConfig);
    add("embed_tokens.weight", {7, 2});
  }

  /// A tensor that counts up from `first`.
  Stored& add(const std::string& name, const Integers& shape, float first = 0) {
    Floats values(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>()));
    std::iota(values.begin(), values.end(), first);
    return stored_["model.language_model." + name] = {shape, values};
  }

  static std::string serialise(const std::map<std::string, Stored>& tensors) {
    json listing = {{"__metadata__", {{"format", "pt"}}}};
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      const std::size_t begin = data.size();
      for (const float& value : tensor.values) data.append(reinterpret_cast<const char*>(&value) + 2, 2);
      listing[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {begin, data.size()}}};
    }
    const std::string header = listing.dump();
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
  }

  fs::path save() const {
    write_bytes(folder_ / "config.json", config_.dump());
    write_bytes(folder_ / "model.safetensors", serialise(stored_));
    return folder_.path();
  }

  /// Also reads the tensor in pieces that straddle every row and head.
  void expect(const std::string& name, const Shape& shape, const Floats& values) const {
    SCOPED_TRACE(name);
    const Tensor tensor = ModelFile::open(save()).tensor(name);
    EXPECT_EQ(tensor.shape(), shape);
    EXPECT_EQ(values_of(tensor), values);
    std::vector<std::uint8_t> pieces(tensor.size_bytes());
    for (std::size_t at = 0; at < pieces.size(); at += 5) {
      tensor.read(at, std::span(pieces).subspan(at, std::min<std::size_t>(5, pieces.size() - at)));
    }
    EXPECT_TRUE(std::ranges::equal(pieces, tensor.bytes()));
  }

  TemporaryFolder folder_;
  json config_;
  std::map<std::string, Stored> stored_;
};

TEST_F(HuggingFace, ValueHeadsAreDealtOutToTheKeyHeadsInTurn) {
  const Floats heads = {0, 3, 1, 4, 2, 5};
  const Floats pairs = {0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11};
  const Floats after_keys = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 14, 15, 10, 11, 16, 17, 12, 13, 18, 19};
  add("layers.0.linear_attn.dt_bias", {6});
  add("layers.0.linear_attn.in_proj_a.weight", {6, 2});
  add("layers.0.linear_attn.in_proj_b.weight", {6, 1});
  add("layers.0.linear_attn.in_proj_z.weight", {12, 1});
  add("layers.0.linear_attn.in_proj_qkv.weight", {20, 1});
  add("layers.0.linear_attn.conv1d.weight", {20, 1, 1});
  add("layers.0.linear_attn.out_proj.weight", {2, 12});
  expect("blk.0.ssm_dt.bias", {6}, heads);
  expect("blk.0.ssm_alpha.weight", {2, 6}, pairs);
  expect("blk.0.ssm_beta.weight", {1, 6}, heads);
  expect("blk.0.attn_gate.weight", {1, 12}, pairs);
  expect("blk.0.attn_qkv.weight", {1, 20}, after_keys);
  expect("blk.0.ssm_conv1d.weight", {1, 20}, after_keys);
  expect("blk.0.ssm_out.weight", {12, 2},
         {0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, 12, 13, 18, 19, 14, 15, 20, 21, 16, 17, 22, 23});
}

TEST_F(HuggingFace, DecayIsMinusTheExponential) {
  add("layers.0.linear_attn.A_log", {6});
  const Floats decay = values_of(ModelFile::open(save()).tensor("blk.0.ssm_a"));
  const Floats expected = {-1, -20.085537F, -2.7182818F, -54.59815F, -7.389056F, -148.41316F};
  for (std::size_t head = 0; head < expected.size(); ++head) EXPECT_FLOAT_EQ(decay.at(head), expected[head]);
}

TEST_F(HuggingFace, NormsGainOneExceptDeltaNets) {
  for (const auto& [stored, name] : {std::pair{"norm", "output_norm"},
                                     {"layers.1.input_layernorm", "blk.1.attn_norm"},
                                     {"layers.1.post_attention_layernorm", "blk.1.post_attention_norm"},
                                     {"layers.1.self_attn.q_norm", "blk.1.attn_q_norm"},
                                     {"layers.1.self_attn.k_norm", "blk.1.attn_k_norm"}}) {
    add(std::string(stored) + ".weight", {2}).values[0] = 0x1p-10F;  // the sum needs more bits than BF16 has
    expect(std::string(name) + ".weight", {2}, {1 + 0x1p-10F, 2});
  }
  add("layers.0.linear_attn.norm.weight", {2});
  expect("blk.0.ssm_norm.weight", {2}, {0, 1});
}

TEST_F(HuggingFace, ExpertsMayBeFusedOrApart) {
  add("layers.0.mlp.experts.gate_up_proj", {2, 2, 2});
  add("layers.0.mlp.shared_expert_gate.weight", {1, 2});
  expect("blk.0.ffn_gate_exps.weight", {2, 1, 2}, {0, 1, 4, 5});
  expect("blk.0.ffn_up_exps.weight", {2, 1, 2}, {2, 3, 6, 7});
  expect("blk.0.ffn_gate_inp_shexp.weight", {2}, {0, 1});
  for (int expert = 0; expert < 11; ++expert) {
    add(message("layers.1.mlp.experts.{}.up_proj.weight", expert), {1, 1}, static_cast<float>(expert));
  }
  expect("blk.1.ffn_up_exps.weight", {1, 1, 11}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  stored_.erase("model.language_model.layers.1.mlp.experts.4.up_proj.weight");
  EXPECT_TRUE(refused(save(), {"lacks the expert before", "experts.5."}));
}

TEST_F(HuggingFace, OnlyLlamaInterleavesRotaryPairs) {
  add("layers.1.self_attn.q_proj.weight", {8, 1});
  add("layers.1.post_attention_layernorm.weight", {2});
  expect("blk.1.attn_q.weight", {1, 8}, {0, 1, 2, 3, 4, 5, 6, 7});
  config_ = json::parse(R"({"model_type": "llama", "hidden_size": 6, "num_attention_heads": 1, "num_hidden_layers": 2,
    "max_position_embeddings": 9, "rms_norm_eps": 1e-5, "intermediate_size": 5, "rope_theta": 100000,
    "rope_scaling": null, "tie_word_embeddings": true})");
  add("layers.1.self_attn.q_proj.weight", {6, 1});
  expect("blk.1.attn_q.weight", {1, 6}, {0, 3, 1, 4, 2, 5});
  expect("blk.1.ffn_norm.weight", {2}, {0, 1});
  const Metadata metadata = ModelFile::open(save()).metadata();
  EXPECT_EQ(metadata.integer("llama.rope.dimension_count"), 6);
  EXPECT_EQ(metadata.number("llama.rope.freq_base"), 100000);
}

TEST_F(HuggingFace, TheConfigurationBecomesKeys) {
  write_bytes(folder_ / "generation_config.json", R"({"temperature": 0.5, "top_k": 20, "eos_token_id": [5, 1]})");
  const Metadata::Entries expected = {
      {"general.architecture", "qwen35moe"},
      {"general.sampling.temp", 0.5},
      {"general.sampling.top_k", 20},
      {"qwen35moe.block_count", 2},
      {"qwen35moe.context_length", 99},
      {"qwen35moe.attention.head_count_kv", 1},
      {"qwen35moe.attention.recurrent_layers", Integers{1, 0}},
      {"qwen35moe.rope.dimension_count", 2},
      {"qwen35moe.rope.dimension_sections", Integers{3, 2, 1, 0}},
      {"qwen35moe.rope.freq_base", 500.0},
      {"qwen35moe.ssm.time_step_rank", 6},
      {"qwen35moe.ssm.inner_size", 12},
      {"qwen35moe.expert_shared_feed_forward_length", 3},
      {"tokenizer.ggml.pre", "smollm"},
      {"tokenizer.ggml.normalizer.nfc", 1},
      {"tokenizer.ggml.tokens", Texts{"a", "b", "ab", "<|endoftext|>", "<think>", "<|im_end|>", "[PAD6]"}},
      {"tokenizer.ggml.token_type", Integers{1, 1, 1, 3, 4, 3, 5}},
      {"tokenizer.ggml.merges", Texts{"a b"}},
      {"tokenizer.ggml.eos_token_id", 5},
      {"tokenizer.ggml.eos_token_ids", Integers{1, 3, 5}},
      {"tokenizer.chat_template", "inline"}};
  const Metadata metadata = ModelFile::open(save()).metadata();
  for (const auto& [key, value] : expected) EXPECT_EQ(metadata.entries().at(key), value) << key;
}

TEST_F(HuggingFace, ATextOnlyFolderNeedsNoWrapper) {
  config_ = json::parse(kTextConfig);
  config_["model_type"] = "qwen3_5_text";
  stored_ = {{"model.embed_tokens.weight", stored_.begin()->second}};
  EXPECT_TRUE(refused(save(), {"lacks the tensor 'lm_head.weight'"}));
  stored_["lm_head.weight"] = stored_.begin()->second;
  const ModelFile model = ModelFile::open(save());
  EXPECT_EQ(model.metadata().integer("qwen35.feed_forward_length"), 5);
  EXPECT_EQ(model.tensor("output.weight").type(), WeightType::BF16);
}

TEST_F(HuggingFace, FilesSavedOnWindowsReadTheSame) {
  write_bytes(folder_ / "chat_template.jinja", "one\ntwo");
  const Metadata clean = ModelFile::open(save()).metadata();
  EXPECT_EQ(clean.text("tokenizer.chat_template"), "one\ntwo");
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}) {
    std::string text = "\xEF\xBB\xBF";
    for (const char c : read_file(folder_ / name)) text += c == '\n' ? "\r\n" : std::string(1, c);
    write_bytes(folder_ / name, text);
  }
  EXPECT_EQ(ModelFile::open(folder_.path()).metadata().entries(), clean.entries());
}

TEST_F(HuggingFace, AnIndexListsTheShards) {
  fs::rename(save() / "model.safetensors", folder_ / "one.safetensors");
  const fs::path index = folder_ / "model.safetensors.index.json";
  write_bytes(index, R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "two.safetensors"}})");
  EXPECT_TRUE(refused(folder_.path(), {"two.safetensors is missing"}));
  const Stored small = {{1}, {1}};
  write_bytes(folder_ / "two.safetensors",
              serialise({{"model.norm.weight", small}, {"model.visual.x", small}, {"mtp.fc.weight", small}}));
  EXPECT_EQ(ModelFile::open(folder_.path()).tensors().size(), 2);
  write_bytes(index, R"({"weight_map": {"a": "../one.safetensors"}})");
  EXPECT_TRUE(refused(folder_.path(), {"not a file of its own folder"}));
}

TEST_F(HuggingFace, DamagedFilesAreRefused) {
  const fs::path weights = save() / "model.safetensors";
  const std::string bytes = read_file(weights);
  for (std::size_t size = 1; size < bytes.size(); size += 7) {
    write_bytes(weights, bytes.substr(0, size));
    ASSERT_TRUE(refused(folder_.path(), {"model.safetensors is cut short", std::to_string(size)}));
  }
  write_bytes(weights, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(refused(folder_.path(), {"git lfs pull"}));
  write_bytes(save() / "tokenizer.json", "{}");
  EXPECT_TRUE(refused(folder_.path(), {"tokenizer.json is not a byte-level BPE tokenizer"}));
  write_bytes(folder_ / "config.json", "{");
  EXPECT_TRUE(refused(folder_.path(), {"config.json is not valid JSON"}));
  add("norm.weight", {2}).shape = {3};
  EXPECT_TRUE(refused(save(), {"norm.weight' of shape [3] cannot lie"}));
}

TEST_F(HuggingFace, WhatWouldChangeTheResultIsRefused) {
  add("embed_tokens.weight", {5, 2});
  EXPECT_TRUE(refused(save(), {"has the token 5, but the model has 5"}));
  add("layers.0.linear_attn.in_proj_z.weight", {7, 1});
  EXPECT_TRUE(refused(save(), {"in_proj_z.weight', [1, 7], does not fit"}));
  add("layers.0.a.bias", {2});
  EXPECT_TRUE(refused(save(), {"does not know the tensor", "a.bias"}));
  add("norm.weight", {2}).dtype = "F8_E4M3";
  EXPECT_TRUE(refused(save(), {"norm.weight' is F8_E4M3"}));
  config_["text_config"]["rope_parameters"]["rope_type"] = "yarn";
  EXPECT_TRUE(refused(save(), {"rope_type is 'yarn'"}));
  config_["model_type"] = "bert";
  EXPECT_TRUE(refused(save(), {"model_type is 'bert'"}));
}

}  // namespace
}  // namespace varve::testing
