#include <gtest/gtest.h>

#include <numeric>

#include "base/half.h"
#include "engine/shortcut_cost.h"
#include "format/pack.h"
#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve {
namespace {

constexpr FileChoice::Kind kNoDraft = FileChoice::Kind::kNone;

std::filesystem::path tiny_model() { return testing::fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf"); }

Tokens text(int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), 10);
  return tokens;
}

ModelFile tiny_model_in_bf16(const std::filesystem::path& path) {
  testing::GgufWriter file = testing::GgufWriter::copy_of(tiny_model());
  for (auto& [name, tensor] : file.tensors) {
    std::vector<float> values(element_count(tensor.shape).value());
    decode_file_blocks(WeightType{tensor.type_id}, tensor.bytes.data(), values);
    tensor = {static_cast<std::uint32_t>(WeightType::BF16), tensor.shape, {}};
    for (const float value : values) {
      for (const int shift : {16, 24}) tensor.bytes.push_back(static_cast<std::uint8_t>(bits_of(value) >> shift));
    }
  }
  return ModelFile::open(file.write(path));
}

TEST(Shortcuts, Int8DenseRoundsOnlyDenseMatricesAndCostsLittle) {
  const testing::TemporaryFolder folder;
  const ModelFile file = tiny_model_in_bf16(folder / "bf16.gguf");
  const LoadOptions options{
      .device = {DeviceChoice::Kind::kCpu}, .context = 64, .draft = {kNoDraft}, .shortcuts = {.int8_dense = true}};
  const LoadedModel loaded(file, options);
  for (const char* name : {"blk.0.ssm_out.weight", "blk.1.attn_q.weight", "blk.1.ffn_down_shexp.weight"}) {
    EXPECT_EQ(loaded.file().tensor(name).type(), WeightType::Q8_0) << name;
  }
  for (const char* name : {"blk.0.ffn_gate_inp.weight", "blk.0.ffn_down_exps.weight", "token_embd.weight",
                           "blk.0.ssm_conv1d.weight", "blk.0.attn_norm.weight"}) {
    EXPECT_EQ(loaded.file().tensor(name).type(), WeightType::BF16) << name;
  }

  const std::vector<ShortcutCost> costs = measure_shortcuts(file, options, text(60));
  ASSERT_EQ(costs.size(), 1U);
  EXPECT_EQ(costs[0].agreement.rows, 30);
  EXPECT_GT(costs[0].agreement.mean_divergence, 0);
  EXPECT_LT(costs[0].agreement.mean_divergence, 0.02);
}

TEST(Shortcuts, SkippingCostsSomethingOnlyWhereExpertsAreMissed) {
  const auto divergence = [](std::size_t cached_experts, int after) {
    const LoadOptions options{.context = 64,
                              .draft = {kNoDraft},
                              .shortcuts = {.skip_misses_after = after},
                              .cached_experts = cached_experts};
    const DeviceMaker card = [](cpu::WorkerPool&) { return gpu::make_device(gpu::open_emulator({})); };
    return measure_shortcuts(ModelFile::open(tiny_model()), options, text(4), card).at(0).agreement.mean_divergence;
  };
  EXPECT_EQ(divergence(1000, 1), 0);
  EXPECT_EQ(divergence(0, 2), 0) << "a token has only two";
  EXPECT_GT(divergence(0, 1), 0);
}

}  // namespace
}  // namespace varve
