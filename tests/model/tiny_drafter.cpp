#include "model/tiny_drafter.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace varve::testing {
namespace {

constexpr int kHeads = 4, kKvHeads = 2, kHead = 128, kLayers = 2, kHidden = 64, kRank = 32;

std::string original_name(std::string name) {
  constexpr std::pair<std::string_view, std::string_view> kParts[] = {
      {"blk.", "layers."},
      {"enc.output_norm", "hidden_norm"},
      {"output_norm", "norm"},
      {"selector_hidden", "candidate_selector.hidden_projection"},
      {"selector_predecessor.weight", "candidate_selector.predecessor_codebook"},
      {"selector_successor", "candidate_selector.successor_codebook"},
      {"attn_norm", "input_layernorm"},
      {"ffn_norm", "post_attention_layernorm"},
      {"attn_q.", "self_attn.q_proj."},
      {"attn_k.", "self_attn.k_proj."},
      {"attn_v.", "self_attn.v_proj."},
      {"attn_output", "self_attn.o_proj"},
      {"attn_q_norm", "self_attn.q_norm"},
      {"attn_k_norm", "self_attn.k_norm"},
      {"ffn_gate", "mlp.gate_proj"},
      {"ffn_up", "mlp.up_proj"},
      {"ffn_down", "mlp.down_proj"},
      {"attn_conv_", "attention_conv."},
      {"ffn_conv_", "mlp_conv."},
      {"conv.base", "conv.base_kernel"},
      {"conv.proj", "conv.kernel_projection"}};
  for (const auto& [ours, theirs] : kParts) {
    if (const std::size_t at = name.find(ours); at != std::string::npos) name.replace(at, ours.size(), theirs);
  }
  return name;
}

}  // namespace

GgufWriter tiny_drafter(const Tiny& trunk) {
  const ModelConfig config = read_config(ModelFile::open(*path_of(trunk)));
  const int width = config.width;
  std::vector<std::int64_t> entered(std::min(config.layers(), 3));
  std::iota(entered.begin(), entered.end(), 1);

  GgufWriter file;
  file.keys = {{"general.architecture", "dflash"},
               {"tokenizer.ggml.mask_token_id", std::int64_t{9}},
               {"dflash.target_layers", entered},
               {"dflash.rope.freq_base", 1e4},
               {"dflash.attention.layer_norm_rms_epsilon", 1e-6},
               {"dflash.attention.sliding_window_pattern", std::vector<std::int64_t>(kLayers, 1)}};
  for (const auto& [key, value] : {std::pair{"block_count", kLayers},
                                   {"embedding_length", width},
                                   {"feed_forward_length", kHidden},
                                   {"attention.head_count", kHeads},
                                   {"attention.head_count_kv", kKvHeads},
                                   {"attention.key_length", kHead},
                                   {"attention.sliding_window", 5},
                                   {"block_size", 8},
                                   {"conv_kernel_size", 2},
                                   {"conv_group_size", 16},
                                   {"selector_rank", kRank},
                                   {"selector_top_k", 16}}) {
    file.keys[std::string("dflash.") + key] = std::int64_t{value};
  }

  const auto waves = [&](const std::string& name, const Shape& shape, double scale = 0.5, double mean = 0) {
    std::vector<float> values(*element_count(shape));
    for (std::size_t j = 0; j < values.size(); ++j) {
      values[j] = static_cast<float>(mean + scale * std::sin(static_cast<double>(file.tensors.size() + j * j)));
    }
    file.add_floats(name, shape, values);
  };
  const auto matrix = [&](const std::string& stem, int columns, int rows) {
    waves(stem + ".weight", {columns, rows}, 1 / std::sqrt(columns));
  };
  const auto norm = [&](const std::string& stem, int size) { waves(stem + ".weight", {size}, 0.5, 1); };
  matrix("fc", static_cast<int>(entered.size()) * width, width);
  norm("enc.output_norm", width);
  norm("output_norm", width);
  matrix("selector_hidden", width, kRank);
  waves("selector_predecessor.weight", {kRank, config.vocabulary});
  waves("selector_successor.weight", {kRank, config.vocabulary});
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string at = message("blk.{}.", layer);
    for (const char* half : {"attn", "ffn"}) {
      norm(at + half + "_norm", width);
      waves(at + half + "_conv_base", {width, 2, 2});
      matrix(at + half + "_conv_proj", width, width / 4);
    }
    matrix(at + "attn_q", width, kHeads * kHead);
    matrix(at + "attn_k", width, kKvHeads * kHead);
    matrix(at + "attn_v", width, kKvHeads * kHead);
    matrix(at + "attn_output", kHeads * kHead, width);
    norm(at + "attn_q_norm", kHead);
    norm(at + "attn_k_norm", kHead);
    matrix(at + "ffn_gate", width, kHidden);
    matrix(at + "ffn_up", width, kHidden);
    matrix(at + "ffn_down", kHidden, width);
  }
  return file;
}

std::string as_pack(const GgufWriter& drafter) {
  const auto integer = [&](const char* key) { return std::get<std::int64_t>(drafter.keys.at(key)); };
  std::string index = message(
      "cfg source a test\ncfg hidden {}\ncfg layers 2\ncfg heads 4\ncfg kv_heads 2\ncfg head_dim 128\ncfg inter 64\n"
      "cfg window 5\ncfg rope_theta 10000.0\ncfg eps 1e-06\ncfg block 8\ncfg conv_kernel 2\ncfg conv_group 16\n"
      "cfg rank 32\ncfg top_k 16\ncfg mask_token 9\ncfg vocab 384\ncfg taps ",
      integer("dflash.embedding_length"));
  for (const std::int64_t layer : std::get<std::vector<std::int64_t>>(drafter.keys.at("dflash.target_layers"))) {
    index += message("{},", layer - 1);
  }
  index.back() = '\n';
  std::string data;
  for (const auto& [name, tensor] : drafter.tensors) {
    const auto type = static_cast<WeightType>(tensor.type_id);
    const std::int64_t columns = tensor.shape.size() > 1 ? tensor.shape.front() : 1;
    index += message("t {} {} {} {} {} {}\n", original_name(name),
                     type == WeightType::F32    ? "f32"
                     : type == WeightType::Q8_0 ? "q8_0"
                                                : "q4_0",
                     *element_count(tensor.shape) / columns, columns, data.size(), tensor.bytes.size());
    data.append(tensor.bytes.begin(), tensor.bytes.end());
  }
  index += "end\n";
  index.resize(round_up<std::size_t>(index.size(), 64), ' ');
  const std::uint32_t numbers[] = {1, static_cast<std::uint32_t>(index.size())};
  return "DF2P" + std::string(reinterpret_cast<const char*>(numbers), sizeof(numbers)) + index + data;
}

}  // namespace varve::testing
