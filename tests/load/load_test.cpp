#include "engine/load.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "platform/file.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve {
namespace {

const DeviceChoice kCpu{DeviceChoice::Kind::kCpu};

std::filesystem::path tiny_model() { return testing::fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf"); }

std::unique_ptr<Device> emulated_card(cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator({})); }

std::string failure_of(const LoadOptions& options, const Progress& progress, const DeviceMaker& make_device) {
  try {
    load_model(tiny_model(), options, progress, make_device);
  } catch (const Error& error) {
    return error.what();
  }
  return "it loaded";
}

/// The logits after a prompt and a few single tokens.
std::vector<float> last_logits(LoadedModel& loaded) {
  Tokens tokens(kNarrowRows + 7);
  std::iota(tokens.begin(), tokens.end(), 10);
  Sequence sequence = loaded.model().start();
  std::vector<float> result;
  for (std::size_t rows = kNarrowRows + 2; sequence.length() < std::ssize(tokens); rows = 1) {
    const TokenRun run{&sequence, std::span(tokens).subspan(sequence.length(), rows)};
    loaded.model().forward({&run, 1},
                           [&](int, int, std::span<float> logits) { result.assign(logits.begin(), logits.end()); });
  }
  return result;
}

TEST(Load, ReportsProgressToTheEnd) {
  std::vector<std::uint64_t> reports;
  std::uint64_t total = 0;
  load_model(tiny_model(), {.device = kCpu}, [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
    reports.push_back(done_bytes);
    total = total_bytes;
  });
  ASSERT_GT(reports.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), total);
}

TEST(Load, ReportsExpertsAsTheyAreReadWhenRamIsShort) {
  const ModelSizes sizes = measure_model(ModelFile::open(tiny_model()));
  const std::uint64_t experts = sizes.expert_bytes(sizes.all_layers()), one = sizes.layers[0].expert.record_bytes();
  std::vector<std::uint64_t> left;
  const auto loaded = load_model(
      tiny_model(),
      {.ram_gib = std::ldexp(static_cast<double>(experts), -31),
       .draft = {FileChoice::Kind::kNone},
       .cached_experts = 3},
      [&](std::uint64_t done_bytes, std::uint64_t total_bytes) { left.push_back(total_bytes - done_bytes); },
      emulated_card);
  ASSERT_TRUE(loaded->plan().short_of_ram);
  EXPECT_TRUE(std::ranges::is_sorted(left, std::greater()));
  EXPECT_EQ(std::ranges::find(left, 0U), left.end() - 1);
  // RAM has room only for its ring, so just the card's three are read.
  for (const std::uint64_t read : {0, 1, 2, 3}) EXPECT_GT(std::ranges::count(left, experts - read * one), 0) << read;
}

TEST(Load, UsesNoBetterInstructionsThanAreSimulated) {
  const std::string name = load_model(tiny_model(), {.device = kCpu, .simulate = {.avx2 = true}})->device().name();
  EXPECT_NE(name.find("AVX2"), std::string::npos) << name;
}

TEST(Load, RefusesBeforeReadingAWeight) {
  const Progress progress = [](std::uint64_t, std::uint64_t) { ADD_FAILURE() << "loading began"; };
  EXPECT_TRUE(failure_of({.device = kCpu, .ram_gib = 1e-4}, progress, {}).starts_with("not enough RAM"));
  EXPECT_TRUE(failure_of({.vram_gib = {1e-4}}, progress, emulated_card).starts_with("cannot use gpu:0"));
}

TEST(Load, CanBeAbandonedWhileBanksArePinned) {
  const Progress give_up = [](std::uint64_t done_bytes, std::uint64_t total_bytes) {
    if (done_bytes == total_bytes) fail("interrupted");
  };
  EXPECT_EQ(failure_of({}, give_up, emulated_card), "interrupted");
}

TEST(Load, KeepsTheRankingOfExpertsForTheNextRun) {
  const testing::TemporaryFolder folder;
  const LoadOptions options{
      .draft = {FileChoice::Kind::kNone}, .ranking_folder = folder.path().string(), .cached_experts = 4};
  const auto read_a_token = [](LoadedModel& loaded) {
    Sequence sequence = loaded.model().start();
    const TokenId token = 42;
    const TokenRun run{&sequence, {&token, 1}, LogitRows::kNone};
    loaded.model().forward({&run, 1}, {});
    return loaded.residence().statistics().uses.misses();
  };
  const auto misses_of_a_run = [&] { return read_a_token(*load_model(tiny_model(), options, {}, emulated_card)); };
  const std::uint64_t cold = misses_of_a_run();
  EXPECT_GT(cold, 0U);
  EXPECT_EQ(misses_of_a_run(), 0U);

  const std::filesystem::path saved = *std::filesystem::directory_iterator(folder.path());
  testing::write_bytes(saved, "damaged");
  const std::unique_ptr<LoadedModel> loaded = load_model(tiny_model(), options, {}, emulated_card);
  loaded->rest();
  EXPECT_EQ(read_file(saved), "damaged") << "there is nothing new to save";
  EXPECT_EQ(read_a_token(*loaded), cold);
  loaded->rest();
  EXPECT_TRUE(read_file(saved).starts_with("VARVRANK"));

  std::filesystem::remove(saved);
  read_a_token(*loaded);
  loaded->rest();
  EXPECT_FALSE(std::filesystem::exists(saved)) << "it was saved a moment ago";
}

TEST(Load, RefusesABadExpertProfileBeforeReadingAWeight) {
  const Progress progress = [](std::uint64_t, std::uint64_t) { ADD_FAILURE() << "loading began"; };
  const std::string failure = failure_of({.expert_profile = tiny_model().string()}, progress, emulated_card);
  EXPECT_TRUE(failure.ends_with("is not Strata's expert-profile.bin")) << failure;
}

TEST(Load, ReadsExpertsFromDiskWhenRamIsShort) {
  const auto whole = load_model(tiny_model(), {.cached_experts = 0}, {}, emulated_card);
  const double gib = std::ldexp(static_cast<double>(whole->plan().total(&StagePlan::expert_ram_bytes)), -30);
  const auto tiered = load_model(tiny_model(), {.ram_gib = gib / 2, .cached_experts = 0}, {}, emulated_card);
  const std::vector<float> expected = last_logits(*whole), logits = last_logits(*tiered);
  const float largest = std::abs(std::ranges::max(expected, {}, [](float logit) { return std::abs(logit); }));
  for (std::size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(logits[i], expected[i], largest / 100);
  EXPECT_EQ(whole->expert_statistics().disk.reads, 0U);
  EXPECT_GT(tiered->expert_statistics().disk.reads, 0U);
}

TEST(Load, ACardAgreesWithTheCpuHoweverManyExpertsItHolds) {
  const std::vector<float> expected = last_logits(*load_model(tiny_model(), {.device = kCpu}));
  const float largest = std::abs(std::ranges::max(expected, {}, [](float logit) { return std::abs(logit); }));
  for (const std::size_t limit : {std::size_t{0}, std::size_t{3}, SIZE_MAX}) {
    const auto loaded = load_model(tiny_model(), {.cached_experts = limit}, {}, emulated_card);
    const std::vector<float> logits = last_logits(*loaded);
    // Both devices keep keys and values as f16, with 11 bits.
    for (std::size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(logits[i], expected[i], largest / 100) << limit;
    const ExpertStatistics statistics = loaded->residence().statistics();
    EXPECT_EQ(statistics.uses.hits > 0, limit > 0);
    EXPECT_EQ(statistics.uses.hits == statistics.uses.lookups, limit == SIZE_MAX);
  }
}

TEST(Load, CountsTheExpertsHeatOnTheCpuAsACardDoes) {
  const auto used_experts = [](const DeviceMaker& make_device, int rows) {
    const DeviceChoice device = make_device ? DeviceChoice() : kCpu;
    const auto loaded =
        load_model(tiny_model(), {.device = device, .draft = {FileChoice::Kind::kNone}}, {}, make_device);
    const Tokens tokens(rows, 42);
    for (int pass = 0; pass < 2; ++pass) {  // a card ranks a pass's uses during the next
      Sequence sequence = loaded->model().start();
      const TokenRun run{&sequence, tokens, LogitRows::kNone};
      loaded->model().forward({&run, 1}, {});
    }
    std::vector<bool> used;
    for (const auto& layer : loaded->residence().expert_map()) {
      for (const MappedExpert& expert : layer) used.push_back(expert.heat.value() > 0);
    }
    return used;
  };
  for (const int rows : {1, kNarrowRows + 1}) {
    const std::vector<bool> used = used_experts({}, rows);
    EXPECT_EQ(used, used_experts(emulated_card, rows)) << rows;
    EXPECT_GT(std::ranges::count(used, true), 0);
    EXPECT_GT(std::ranges::count(used, false), 0);
  }
}

}  // namespace
}  // namespace varve
