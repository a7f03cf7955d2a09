#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "engine/inventory.h"
#include "engine/load.h"
#include "engine/model_executor.h"
#include "engine/verify.h"
#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "support/files.h"

namespace varve {
namespace {

std::filesystem::path tiny_model() { return testing::fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf"); }

std::unique_ptr<LoadedModel> load_on_cards(LoadOptions options, const std::vector<int>& split) {
  options.device = {DeviceChoice::Kind::kGpu, std::vector<int>(split.size())};
  options.split = split;
  return load_model(tiny_model(), options, {},
                    [](cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator({})); });
}

void read_a_token(LoadedModel& loaded) {
  Sequence sequence = loaded.model().start();
  const TokenId token = 42;
  const TokenRun run{&sequence, {&token, 1}, LogitRows::kNone};
  loaded.model().forward({&run, 1}, {});
}

TEST(TwoCards, KeepOneRankingThatServesAnySplit) {
  const testing::TemporaryFolder folder;
  const auto uses_with = [&](const std::vector<int>& split, std::size_t cached_experts) {
    const auto loaded = load_on_cards({.draft = {FileChoice::Kind::kNone},
                                       .ranking_folder = folder.path().string(),
                                       .cached_experts = cached_experts},
                                      split);
    read_a_token(*loaded);
    return loaded->expert_statistics().uses;
  };
  const HitCount cold = uses_with({1, 1}, 2);
  EXPECT_GT(cold.misses(), 0U);
  EXPECT_EQ(uses_with({1, 1}, 2).misses(), 0U);
  const HitCount on_one = uses_with({2}, 4);
  EXPECT_EQ(on_one.misses(), 0U);
  EXPECT_EQ(on_one.lookups, cold.lookups);
}

TEST(TwoCards, ReadNoConversationsThatAnotherSplitSaved) {
  const auto identity = [](const std::vector<int>& split) {
    return load_on_cards({.conversations_folder = "unused"}, split)->disk_place().model;
  };
  EXPECT_EQ(identity({1, 1}), identity({1, 1}));
  EXPECT_NE(identity({1, 1}), identity({2}));
}

TEST(TwoCards, MapEachExpertsTierAndHeat) {
  using enum MappedExpert::Tier;
  const ModelSizes sizes = measure_model(ModelFile::open(tiny_model()));
  const double experts_gib = std::ldexp(static_cast<double>(sizes.expert_bytes(sizes.all_layers())), -30);
  for (const bool short_of_ram : {false, true}) {
    LoadOptions options{.draft = {FileChoice::Kind::kNone}, .cached_experts = 3};
    if (short_of_ram) options.ram_gib = experts_gib;
    auto loaded = load_on_cards(options, {1, 1});
    read_a_token(*loaded);
    const std::uint64_t used = loaded->expert_statistics().uses.lookups;
    read_a_token(*loaded);  // the same experts again: a pass's uses are ranked during the next
    const std::size_t cached = loaded->expert_statistics().cached;

    Inventory inventory;
    make_executor(std::move(loaded))->describe(inventory);
    EXPECT_EQ(inventory.device_names.size(), 2U);
    ASSERT_EQ(inventory.experts.size(), 2U);
    std::map<MappedExpert::Tier, std::size_t> tiers;
    std::uint64_t warm = 0;
    for (const auto& layer : inventory.experts) {
      for (const MappedExpert& expert : layer) {
        ++tiers[expert.tier];
        warm += expert.heat.value() > 0 ? 1 : 0;
      }
    }
    EXPECT_EQ(tiers[kCard], cached);
    EXPECT_EQ(tiers[kDisk] > 0, short_of_ram);
    EXPECT_EQ(warm, used);
  }
}

TEST(TwoCards, PassTheVerifierThoughRamIsShort) {
  const ModelSizes sizes = measure_model(ModelFile::open(tiny_model()));
  const double experts_gib = std::ldexp(static_cast<double>(sizes.expert_bytes(sizes.all_layers())), -30);
  const auto loaded =
      load_on_cards({.ram_gib = experts_gib, .draft = {FileChoice::Kind::kNone}, .cached_experts = 3}, {1, 1});
  ASSERT_TRUE(loaded->plan().short_of_ram);
  Tokens tokens(24);
  std::iota(tokens.begin(), tokens.end(), 10);
  const Verdict verdict = Verifier(loaded->file(), loaded->model(), loaded->pool(), 24).run(tokens, 24);
  EXPECT_EQ(verdict.faults(), std::vector<std::string>{});
  EXPECT_GT(verdict.agreement.rows, 0);
}

}  // namespace
}  // namespace varve
