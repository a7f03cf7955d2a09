#include "format/strata_draft.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/half.h"
#include "engine/draft_source.h"
#include "engine/load.h"
#include "format/pack.h"
#include "model/harness.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;

Floats values_of(const Tensor& tensor) {
  Floats values(tensor.elements());
  decode_file_blocks(tensor.type(), tensor.bytes().data(), values);
  return values;
}

template <class T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// The tiny Flash-Next's draft layer, written as Strata's setup is described to write the real one.
class StrataFolder : public ::testing::Test {
 protected:
  StrataFolder() {
    for (const auto& [theirs, ours] : {std::pair{"attn", "attn"}, {"mlp", "ffn"}}) {
      const std::string name = message("{}_hyper_connection.", theirs);
      const Floats both = layer(message("hc_{}_down_inject", ours));
      const auto inject = both.end() - std::ptrdiff_t{config_.streams} * config_.residual_width();
      add_hyper(name, message("hc_{}", ours), {both.begin(), inject});
      add(name + "block_inject_weight", "bf16", {inject, both.end()}, config_.residual_width());
    }
    add_hyper("hyper_connection_mixer.", "nextn.hc_head", layer("nextn.hc_head_down"));
    for (const auto& [theirs, ours] : {std::pair{"pre_fc_norm_embedding", "nextn.enorm"},
                                       {"pre_fc_norm_hidden", "nextn.hnorm"},
                                       {"self_attn.q_norm", "attn_q_norm"},
                                       {"self_attn.k_norm", "attn_k_norm"},
                                       {"self_attn.indexer.q_layernorm", "indexer.q_norm"},
                                       {"self_attn.indexer.k_layernorm", "indexer.k_norm"}}) {
      add(theirs, "f32", layer(ours), 1);
    }
    for (const auto& [theirs, ours] : {std::pair{"self_attn.q_proj", "attn_q"},
                                       {"self_attn.k_proj", "attn_k"},
                                       {"self_attn.v_proj", "attn_v"},
                                       {"self_attn.o_proj", "attn_output"},
                                       {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
                                       {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
                                       {"mlp.shared_expert.down_proj", "ffn_down_shexp"}}) {
      add(theirs, "q8_0", layer(ours), tensor(ours).columns());
    }
    add("mlp.gate", "bf16", layer("ffn_gate_inp"), config_.width);
    add("mlp.shared_expert_gate", "bf16", layer("ffn_gate_inp_shexp"), config_.width);
    Floats indexer = layer("indexer.q_proj");
    std::ranges::copy(layer("indexer.k_proj"), std::back_inserter(indexer));
    add("self_attn.indexer.index_qk_proj", "q8_0", indexer, config_.width);
    add("fc_embedding", "q8_0", every_other(layer("nextn.eh_proj"), 0, config_.width), config_.width);
    add("fc_hidden", "q8_0", every_other(layer("nextn.eh_proj"), 1, config_.width), config_.width);

    fs::create_directories(rt_);
    write_bytes(rt_ / "dense.txt", list_);
    write_bytes(rt_ / "dense.bin", dense_);
    write_bytes(rt_ / "experts.bin", expert_planes());
  }

  const Tensor& tensor(const std::string& stem) const { return trunk_.tensor("blk.4." + stem + ".weight"); }
  Floats layer(const std::string& stem) const { return values_of(tensor(stem)); }

  static Floats every_other(const Floats& values, std::size_t first, std::size_t size) {
    Floats chosen;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i / size % 2 == first) chosen.push_back(values[i]);
    }
    return chosen;
  }

  void add_hyper(const std::string& theirs, const std::string& ours, const Floats& down) {
    const Floats norm = layer(ours + "_norm");
    add(theirs + "hc_norm", "f32", norm, std::ssize(norm));
    add(theirs + "input_mix_weight_down", "bf16", down, config_.residual_width());
    add(theirs + "input_mix_weight_up", "bf16", layer(ours + "_up"), config_.hyper_rank);
  }

  void add(const std::string& name, const std::string& kind, const Floats& values, std::int64_t columns) {
    const std::size_t offset = round_up<std::size_t>(dense_.size(), 256);
    dense_.resize(offset);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (kind == "f32") append(dense_, values[i]);
      if (kind == "bf16") append(dense_, static_cast<std::uint16_t>(bits_of(values[i]) >> 16));
      if (kind != "q8_0") continue;
      const Half step = to_half(largest_of(std::span(values).subspan(i / 32 * 32, 32)) / 126);
      if (i % 32 == 0) append(dense_, step);
      append(dense_, static_cast<std::int8_t>(std::round(values[i] / to_float(step))));
    }
    list_ += message("{}.weight {} {} {} {} {}\n", name, kind, std::ssize(values) / columns, columns, offset,
                     dense_.size() - offset);
  }

  static float largest_of(std::span<const float> values) {
    return std::max({std::ranges::max(values), -std::ranges::min(values), 1e-3F});
  }

  /// Leaves in `values` what they were rounded to.
  static void add_two_bit_row(std::span<float> values, std::string& codes, std::string& scales) {
    for (; !values.empty(); values = values.subspan(64)) {
      const Half step = to_half(largest_of(values.first(64)) / 2);
      append(scales, step);
      for (int i = 0; i < 64; ++i) {
        const int code = std::clamp(static_cast<int>(std::round(values[i] / to_float(step))), -1, 2);
        values[i] = to_float(step) * static_cast<float>(code);
        if (i % 4 == 0) codes += '\0';
        codes.back() = static_cast<char>(codes.back() | (code + 1) << (i % 4 * 2));
      }
    }
  }

  std::string expert_planes() {
    const std::size_t width = config_.width, hidden = config_.experts.width;
    Floats& gate = experts_["ffn_gate_exps"] = layer("ffn_gate_exps");
    Floats& up = experts_["ffn_up_exps"] = layer("ffn_up_exps");
    Floats& down = experts_["ffn_down_exps"] = layer("ffn_down_exps");
    std::string planes;
    for (std::size_t first = 0; first < down.size(); first += hidden * width) {
      std::string scales;
      for (std::size_t row = 0; row < hidden; ++row) {
        for (Floats* matrix : {&gate, &up}) add_two_bit_row({&(*matrix)[first + row * width], width}, planes, scales);
      }
      add_two_bit_row({&down[first], hidden * width}, planes, scales);
      planes += scales;
    }
    return planes;
  }

  ModelFile opened(const fs::path& path) const {
    return find_draft_file(trunk_, config_, {FileChoice::Kind::kFile, path.string()}).value();
  }

  std::string refusal_with(const char* file, const std::string& bytes) const {
    const std::string good = read_file(rt_ / file);
    write_bytes(rt_ / file, bytes);
    std::string refusal;
    try {
      opened(rt_);
    } catch (const Error& error) {
      refusal = error.what();
    }
    write_bytes(rt_ / file, good);
    return refusal;
  }

  const ModelFile trunk_ = ModelFile::open(*path_of(kQuantisedFlash));
  const ModelConfig config_ = read_config(trunk_);
  TemporaryFolder folder_;
  const fs::path rt_ = folder_ / "mtp/rt";
  std::string list_, dense_;
  std::map<std::string, Floats> experts_;
};

TEST_F(StrataFolder, HoldsTheLayerThatWasWritten) {
  const ModelFile file = opened(rt_);
  const auto read = [&](const std::string& stem) { return values_of(file.tensor("blk.0." + stem + ".weight")); };
  for (const auto& [stem, values] : experts_) EXPECT_TRUE(read(stem) == values) << stem;
  int compared = 0;
  for (const Tensor& tensor : trunk_.tensors()) {
    if (!tensor.name().starts_with("blk.4.") || tensor.name().ends_with("_exps.weight")) continue;
    const std::string stem = tensor.name().substr(6, tensor.name().size() - 13);
    const bool merged = stem.ends_with("_down_inject");
    Floats values = read(merged ? stem.substr(0, stem.size() - 7) : stem);
    if (merged) std::ranges::copy(read(stem.substr(0, stem.size() - 11) + "inject"), std::back_inserter(values));
    EXPECT_LT(relative_error(values, values_of(tensor)), 0.008) << stem;  // a last place of BF16
    ++compared;
  }
  EXPECT_EQ(compared, 27);
}

TEST_F(StrataFolder, DraftsMuchAsTheLayerItCameFrom) {
  const LoadOptions options{
      .device = {DeviceChoice::Kind::kCpu}, .context = 512, .draft = {FileChoice::Kind::kFile, rt_.string()}};
  const std::unique_ptr<LoadedModel> loaded = load_model(trunk_.path(), options);
  Golden golden(kQuantisedFlash);
  const int cell = golden.file().values<int>("mtp.cells").front();
  Sequence sequence = loaded->model().start();
  golden.read(loaded->model(), sequence, cell + 1);
  const Floats expected = golden.file().values<float>("mtp.logits");
  double error = 1;
  loaded->model().draft(sequence, golden.tokens(cell + 1, 1).front(),
                        [&](const TokenChoice& /*guess*/, std::span<const float> logits) {
                          error = relative_error(logits, std::span(expected).first(logits.size()));
                          return std::nullopt;
                        });
  EXPECT_LT(error, 0.5) << "two-bit experts are that coarse, and unrelated logits would give 1.4";
}

TEST_F(StrataFolder, IsFoundHoweverItIsNamedOrSaved) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : list_ + "\n") saved += letter == '\n' ? std::string(" \r\n") : std::string(1, letter);
  write_bytes(rt_ / "dense.txt", saved);
  for (const fs::path& path : {rt_, rt_ / "", rt_ / "dense.txt", rt_.parent_path()})
    EXPECT_EQ(opened(path).path(), rt_);

  GgufWriter bare = GgufWriter::copy_of(trunk_.path());
  std::erase_if(bare.tensors, [](const auto& entry) { return entry.first.starts_with("blk.4."); });
  bare.keys["qwen4exp.block_count"] = std::int64_t{4};
  bare.keys.erase("qwen4exp.nextn_predict_layers");
  fs::create_directories(folder_ / "models/Q4_0");
  const ModelFile model = ModelFile::open(bare.write(folder_ / "models/Q4_0/model.gguf"));
  EXPECT_EQ(find_draft_file(model, read_config(model), {}).value().path(), rt_);
}

TEST_F(StrataFolder, IsRefusedByNameIfItsFilesDoNotFit) {
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"dense.txt", list_.substr(list_.find('\n') + 1), "lacks the tensor attn_hyper_connection.hc_norm.weight"},
      {"dense.txt", "x q4_0 1 32 0 18\n" + list_, "dense.txt: line 1 "},
      {"dense.txt", "\nx f32 2 32 0 128\n" + list_, "dense.txt: line 2 "},
      {"dense.txt", "x f32 1 32 -256 128\n", "dense.txt: line 1 "},
      {"dense.txt", list_ + "self_attn.k_proj.weight f32 2 32 0 256", "attn_k.weight has the shape [32, 2]"},
      {"dense.bin", dense_.substr(1), "dense.bin is cut short"},
      {"experts.bin", "too short", "experts.bin has 9 bytes"},
  };
  for (const auto& [file, bytes, words] : cases) {
    const std::string refusal = refusal_with(file, bytes);
    EXPECT_NE(refusal.find(words), std::string::npos) << words << " is not in: " << refusal;
  }
  EXPECT_THROW(open_strata_draft(rt_, ModelFile::open(*path_of(kMixture)).metadata()), Error);
}

}  // namespace
}  // namespace varve::testing
