#include <functional>

#include "format/pack.h"
#include "model/harness.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

/// The tiny Flash-Next, changed.
class EditedFile : public ::testing::Test {
 protected:
  std::filesystem::path write() { return file_.write(folder_ / "model.gguf"); }

  /// Expects a refusal, from the headers alone, that names the file and says `reason`.
  void expect_refused(const std::string& reason) {
    try {
      measure_model(ModelFile::open(write()));
      ADD_FAILURE() << "accepted, despite " << reason;
    } catch (const Error& error) {
      const std::string text = error.what();
      EXPECT_NE(text.find("model.gguf"), std::string::npos) << text;
      EXPECT_NE(text.find(reason), std::string::npos) << text;
    }
  }

  void expect_same_logits() {
    TestModel model(write());
    Golden golden(kQuantisedFlash);
    Sequence sequence = model->start();
    golden.read(*model, sequence, 50);
    golden.expect_within_limits({});
  }

  GgufWriter::Stored remove(const std::string& name) { return std::move(file_.tensors.extract(name).mapped()); }

  TemporaryFolder folder_;
  GgufWriter file_ = GgufWriter::copy_of(*path_of(kQuantisedFlash));
};

TEST_F(EditedFile, MayHoldPairsApart) {
  const auto split = [&](const std::string& merged, const std::string& first, const std::string& second, int rows) {
    const GgufWriter::Stored both = remove("blk.0." + merged + ".weight");
    const auto middle = both.bytes.begin() + std::ssize(both.bytes) / both.shape[1] * rows;
    file_.tensors["blk.0." + first + ".weight"] = {both.type_id, {both.shape[0], rows}, {both.bytes.begin(), middle}};
    file_.tensors["blk.0." + second + ".weight"] = {
        both.type_id, {both.shape[0], both.shape[1] - rows}, {middle, both.bytes.end()}};
  };
  split("hc_attn_down_inject", "hc_attn_down", "hc_attn_inject", 32);
  split("attn_qkv_gate", "attn_qkv", "attn_gate", 1280);
  split("ssm_beta_alpha", "ssm_beta", "ssm_alpha", 6);
  expect_same_logits();
}

TEST_F(EditedFile, MayMergeTheExpertsGateAndUp) {
  const GgufWriter::Stored gate = remove("blk.2.ffn_gate_exps.weight");
  const GgufWriter::Stored up = remove("blk.2.ffn_up_exps.weight");
  GgufWriter::Stored both{gate.type_id, {256, 128, 16}};
  const std::ptrdiff_t size = std::ssize(gate.bytes) / 16;
  for (int expert = 0; expert < 16; ++expert) {
    for (const auto* part : {&gate, &up}) {
      std::copy_n(part->bytes.begin() + expert * size, size, std::back_inserter(both.bytes));
    }
  }
  file_.tensors["blk.2.ffn_gate_up_exps.weight"] = both;
  expect_same_logits();
}

TEST_F(EditedFile, MayShapeVectorsEitherWay) {
  file_.tensors["blk.0.hc_attn_norm.weight"].shape = {256, 4};
  file_.tensors["blk.0.ffn_gate_inp_shexp.weight"].shape = {256};
  expect_same_logits();
}

TEST_F(EditedFile, MayQuantiseTheRouterWithoutRoundingItsInput) {
  const std::string name = "blk.0.ffn_gate_inp.weight";
  GgufWriter::Stored quantised{static_cast<std::uint32_t>(WeightType::Q8_0), {256, 16}};
  quantised.bytes.resize(16 * row_bytes(WeightType::Q8_0, 256));
  random_file_blocks(WeightType::Q8_0, 0.1F, 1, quantised.bytes);
  std::vector<float> values(std::size_t{256} * 16);
  decode_file_blocks(WeightType::Q8_0, quantised.bytes.data(), values);

  const auto logits = [&] {
    TestModel model(write(), {Backend::Kind::kCpu});
    Sequence sequence = model->start();
    const Tokens tokens = {5, 6, 7};
    const TokenRun run{&sequence, tokens};
    std::vector<float> last;
    model->forward({&run, 1}, [&](int, int, std::span<float> row) { last.assign(row.begin(), row.end()); });
    return last;
  };
  file_.add_floats(name, {256, 16}, values);
  const std::vector<float> expected = logits();
  file_.tensors[name] = quantised;
  EXPECT_EQ(logits(), expected);
}

TEST_F(EditedFile, IsRefusedWithAnUnknownTensor) {
  file_.add_floats("blk.2.ffn_down_exps.scale", {16}, std::vector<float>(16));
  expect_refused("blk.2.ffn_down_exps.scale is unknown");
}

TEST_F(EditedFile, IsRefusedWithATensorOfAnotherKindOfLayer) {
  file_.tensors["blk.3.ssm_a"] = file_.tensors["blk.2.ssm_a"];
  expect_refused("blk.3.ssm_a is unknown");
}

TEST_F(EditedFile, IsRefusedWithoutATensor) {
  remove("blk.3.indexer.k_norm.weight");
  expect_refused("blk.3.indexer.k_norm.weight");
}

TEST_F(EditedFile, IsRefusedWithAWrongShape) {
  file_.tensors["blk.1.ssm_out.weight"].shape = {256, 768};
  expect_refused("blk.1.ssm_out.weight has the shape [256, 768], but the model's settings call for [768, 256]");
}

TEST_F(EditedFile, IsRefusedIfTheHashReachesPastItsTable) {
  std::get<std::vector<std::int64_t>>(file_.keys["qwen4exp.ple.head_offsets"]).back() = 1900;
  expect_refused("per_layer_token_embd.weight");
}

TEST_F(EditedFile, IsRefusedWithASizeThatTheOpsCannotTake) {
  using List = std::vector<std::int64_t>;
  const Metadata::Entries bad = {{"attention.key_length", 128},
                                 {"attention.head_count", 5},
                                 {"attention.indexer.top_k", 30},
                                 {"attention.compress_ratios", List{0, 0, 0, 8, 4}},
                                 {"attention.recurrent_layers", List{1}},
                                 {"attention.layer_norm_rms_epsilon", 0.0},
                                 {"block_count", 0},
                                 {"embedding_length", 250},
                                 {"expert_used_count", 17},
                                 {"hyper_connection.count", 8},
                                 {"nextn_predict_layers", 5},
                                 {"ple.layers", List{4}},
                                 {"ple.head_vocab_sizes", List(8, 0)},
                                 {"rope.dimension_count", 512},
                                 {"rope.scaling.type", "linear"},
                                 {"ssm.inner_size", 512},
                                 {"ssm.state_size", "large"}};
  const Metadata::Entries good = file_.keys;
  for (const auto& [key, value] : bad) {
    file_.keys = good;
    file_.keys["qwen4exp." + key] = value;
    expect_refused("qwen4exp." + key);
  }
}

TEST_F(EditedFile, IsRefusedWithoutAKey) {
  file_.keys.erase("qwen4exp.hyper_connection.low_rank");
  expect_refused("qwen4exp.hyper_connection.low_rank");
}

TEST_F(EditedFile, IsRefusedIfForeign) {
  file_.keys["general.architecture"] = "gemma3";
  expect_refused("\"gemma3\"");
}

TEST_F(EditedFile, IsCalledAVisionEncoderIfItIsOne) {
  file_.keys["general.architecture"] = "clip";
  expect_refused("mmproj");
}

TEST_F(EditedFile, IsCalledADraftLayerIfItIsOne) {
  std::erase_if(file_.tensors, [](const auto& tensor) { return !tensor.first.starts_with("blk.4."); });
  expect_refused("MTP");
}

class EditedLlama : public EditedFile {
 protected:
  EditedLlama() { file_ = GgufWriter::copy_of(*path_of(kLlama)); }
};

TEST_F(EditedLlama, CachesHeadsAtTheirOwnSize) {
  constexpr std::size_t kKeysAndValues = 2 * 2 * 64;  // two heads of each
  const ModelSizes sizes = measure_model(ModelFile::open(write()));
  EXPECT_EQ(sizes.kv_page_bytes({0, 1}, KvType::kF16), kPageTokens * kKeysAndValues * 2);
  EXPECT_EQ(sizes.kv_page_bytes({0, 1}, KvType::kInt8), kPageTokens * kKeysAndValues / 32 * 34);
}

TEST_F(EditedLlama, IsRefusedWithASettingThatIsNotComputed) {
  const Metadata::Entries bad = {{"attention.key_length", 96},
                                 {"attention.value_length", 128},
                                 {"expert_count", 8},
                                 {"rope.dimension_count", 32},
                                 {"rope.scale_linear", 4.0},
                                 {"rope.scaling.factor", 4.0},
                                 {"rope.scaling.type", std::string("longrope")}};
  const Metadata::Entries good = file_.keys;
  for (const auto& [key, value] : bad) {
    file_.keys = good;
    file_.keys["llama." + key] = value;
    expect_refused("llama." + key);
  }
}

TEST_F(EditedLlama, MayAskForTheUsualKindOfYarn) {
  file_.keys["llama.rope.scaling.type"] = std::string("yarn");
  file_.keys["llama.rope.scaling.factor"] = 4.0;
  expect_refused("llama.rope.scaling.original_context_length");
  file_.keys["llama.rope.scaling.original_context_length"] = 100;
  const ModelFile file = ModelFile::open(write());
  EXPECT_EQ(read_config(file).rotary.stretch.factor, 4);
  EXPECT_EQ(read_config(with_yarn(file, 2.5)).context_length, 250) << "the option takes the file's place";
  file_.keys["llama.rope.scaling.yarn_beta_fast"] = 16.0;
  expect_refused("llama.rope.scaling.yarn_beta_fast");
}

TEST_F(EditedLlama, IsRefusedIfItsWidthImpliesOtherHeads) {
  file_.keys.erase("llama.attention.key_length");
  expect_refused("llama.embedding_length makes heads of 16");
}

TEST_F(EditedLlama, IsRefusedWithBiasesOrRotaryFactors) {
  for (const std::string name : {"blk.1.attn_v.bias", "blk.0.ffn_up.bias", "rope_freqs.weight"}) {
    file_.add_floats(name, {32}, std::vector<float>(32));
    expect_refused(name + " is unknown");
    remove(name);
  }
}

}  // namespace
}  // namespace varve::testing
