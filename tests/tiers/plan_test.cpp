#include "tiers/plan.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "support/flash_next.h"

namespace varve {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;
const DeviceChoice kFirstCard{DeviceChoice::Kind::kGpu, {0}};

using testing::flash_next;

Machine desktop(std::uint64_t vram_gib, std::uint64_t ram_gib = 64) {
  Machine machine{.cpu = "a processor",
                  .cores = 8,
                  .performance_cores = 8,
                  .ram_bytes = ram_gib * kGiB,
                  .available_ram_bytes = (ram_gib - 5) * kGiB,
                  .no_card_reason = "no driver"};
  if (vram_gib > 0) machine.cards.push_back({"a card", vram_gib * kGiB, vram_gib * kGiB - kGiB / 2});
  return machine;
}

::testing::AssertionResult refuses(const Machine& machine, const PlanOptions& options, const std::string& words) {
  try {
    make_plan(machine, flash_next(), options);
  } catch (const Error& error) {
    return ::testing::AssertionResult(std::string(error.what()).find(words) != std::string::npos) << error.what();
  }
  return ::testing::AssertionFailure() << "it was accepted";
}

TEST(Plan, GivesA24GbCardTheWholeContextAndLargeChunks) {
  const Plan plan = make_plan(desktop(24), flash_next(), {});
  EXPECT_EQ(plan.devices(), "gpu:0");
  EXPECT_EQ(plan.threads, 8);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_EQ(plan.parallel, 4);
  EXPECT_GE(plan.chunk_rows, 8192);
  EXPECT_GT(plan.stages[0].device_bytes, 23 * kGiB);
  EXPECT_TRUE(plan.warnings.empty());
  for (const Choice& choice : plan.choices) EXPECT_FALSE(choice.reason.empty()) << choice.subject;
}

TEST(Plan, TakesLargerChunksWhereTheLinkIsSlowForTheCard) {
  const auto chunk_rows = [](std::uint64_t link_gb, std::uint64_t teraflops, std::uint64_t vram_gib = 24) {
    Machine machine = desktop(vram_gib);
    machine.cards[0].link_bytes = link_gb * 1'000'000'000;
    machine.cards[0].matrix_operations = teraflops * 1'000'000'000'000;
    return make_plan(machine, flash_next(), {.context = 65536}).chunk_rows;
  };
  EXPECT_EQ(chunk_rows(50, 120), 4096);
  EXPECT_EQ(chunk_rows(50, 650), 16384);
  EXPECT_EQ(chunk_rows(6, 650), 32768);
  EXPECT_EQ(chunk_rows(6, 650, 80), 4096);
}

TEST(Plan, WhateverItPromisesFitsTheCard) {
  const Footprint model = flash_next().whole();
  for (std::uint64_t gib = 8; gib <= 96; ++gib) {
    const Machine machine = desktop(gib);
    const Plan plan = make_plan(machine, flash_next(), {.device = kFirstCard});
    const auto peak = [&](int states, int tokens, int rows) {
      return model.dense_bytes + states * model.state_bytes + 180'000ULL * rows + kGiB +
             tokens / 64 * (plan.int8_kv ? model.int8_kv_page_bytes : model.kv_page_bytes);
    };
    const int last_rows = plan.chunk_steps.rows(plan.chunk_rows, plan.context);
    EXPECT_LE(peak(3, plan.context, last_rows), plan.stages[0].device_bytes) << gib << " GiB, with one request";
    for (int held = 0, rows = 0; (rows = plan.chunk_steps.rows(plan.chunk_rows, held)) > last_rows; held += 1000) {
      EXPECT_LE(peak(2 * plan.parallel + plan.checkpoints, held + rows, rows), plan.stages[0].device_bytes)
          << gib << ", " << held;
    }
    EXPECT_LT(plan.stages[0].device_bytes, machine.cards[0].free_bytes) << gib;
    EXPECT_GE(plan.context, gib < 12 ? 4096 : 262144) << gib;
  }
}

TEST(Plan, TakesInt8PagesOnlyWhenAskedOrWhenF16DoesNotFit) {
  const Plan small = make_plan(desktop(12), flash_next(), {});
  EXPECT_TRUE(small.int8_kv);
  EXPECT_GE(small.chunk_rows, 4096);
  Machine with_a_display = desktop(12);
  with_a_display.cards[0].free_bytes -= kGiB;
  EXPECT_EQ(make_plan(with_a_display, flash_next(), {}).context, 262144);
  const Choice& said = small.choice("kv cache");
  EXPECT_EQ(said.value, "int8");
  EXPECT_NE(said.reason.find("would need 6.2 GiB"), std::string::npos) << said.reason;

  EXPECT_FALSE(make_plan(desktop(12), flash_next(), {.context = 100'000}).int8_kv);
  EXPECT_FALSE(make_plan(desktop(16), flash_next(), {}).int8_kv);
  EXPECT_TRUE(make_plan(desktop(24), flash_next(), {.kv = KvType::kInt8}).int8_kv);
  const Plan exact = make_plan(desktop(12), flash_next(), {.kv = KvType::kF16});
  EXPECT_FALSE(exact.int8_kv);
  EXPECT_GE(exact.context, 131072);
  EXPECT_TRUE(refuses(desktop(12), {.device = kFirstCard, .context = 262144, .kv = KvType::kF16}, "allow --kv int8"));
}

TEST(Plan, KeepsKvInRamOnlyWhereItCrowdsOutManyExperts) {
  const auto from_tokens = [](const Machine& machine, const PlanOptions& options = {}) {
    const Plan plan = make_plan(machine, flash_next(), options);
    return plan.stages[0].kv_streaming ? plan.stages[0].kv_streaming->from_tokens : 0;
  };
  EXPECT_GT(from_tokens(desktop(12)), 32768);
  EXPECT_LT(from_tokens(desktop(12)), 131072);
  EXPECT_GT(from_tokens(desktop(16, 96)), from_tokens(desktop(12)));
  EXPECT_EQ(from_tokens(desktop(12, 54)), 0) << "RAM is too short";
  EXPECT_EQ(from_tokens(desktop(32, 96)), 0);
  EXPECT_EQ(from_tokens(desktop(32, 96), {.kv_in_ram_after = 5000}), 5000);
  EXPECT_EQ(from_tokens(desktop(12), {.kv_in_ram_after = 262144}), 0);
  EXPECT_EQ(make_plan(desktop(0, 96), flash_next(), {.kv_in_ram_after = 5000}).warnings.size(), 1U);
}

TEST(Plan, ParksConversationsInSpareRamAndElseOnTheCard) {
  const Footprint model = flash_next().whole();
  const std::uint64_t conversation = 262144 / 64 * model.kv_page_bytes + 2 * model.state_bytes;
  for (std::uint64_t gib = 53; gib <= 128; ++gib) {
    const Machine machine = desktop(24, gib);
    const PrefixCachePlan cache = make_plan(machine, flash_next(), {}).prefix_cache;
    EXPECT_LE(model.expert_bytes + cache.ram_bytes + kGiB, machine.available_ram_bytes) << gib;
    EXPECT_GE(cache.ram_bytes + cache.idle_bytes, conversation) << gib;
  }
  EXPECT_EQ(make_plan(desktop(24, 96), flash_next(), {}).prefix_cache.idle_bytes, 0);
  EXPECT_LE(make_plan(desktop(24, 96), flash_next(), {.ram_gib = 50}).prefix_cache.ram_bytes, 2 * kGiB);
  EXPECT_EQ(make_plan(desktop(0, 96), flash_next(), {}).prefix_cache.ram_bytes, 0);
}

TEST(Plan, ALongContextIsPaidForWithSmallerChunksAtItsEnd) {
  Machine machine = desktop(16);
  machine.cards[0].link_bytes = 6'000'000'000;
  const Plan usual = make_plan(machine, flash_next(), {.context = 50'000});
  const Plan longest = make_plan(machine, flash_next(), {.context = 300'000});
  EXPECT_EQ(longest.context, 300'000);
  EXPECT_EQ(longest.chunk_steps.rows(longest.chunk_rows, 30'000), usual.chunk_rows);
  EXPECT_LT(longest.chunk_steps.rows(longest.chunk_rows, 290'000), usual.chunk_rows);
  EXPECT_EQ(longest.warnings.size(), 1U) << "it is past the model's own";
}

TEST(Plan, SizesByFreeMemoryAndLeavesOtherUsersMore) {
  Machine shared = desktop(24);
  shared.cards[0].total_bytes = 80 * kGiB;
  const std::uint64_t alone = make_plan(desktop(24), flash_next(), {}).stages[0].device_bytes;
  EXPECT_EQ(make_plan(shared, flash_next(), {}).stages[0].device_bytes, alone - kGiB / 8 * 3);
  EXPECT_LE(make_plan(shared, flash_next(), {.vram_gib = {16}}).stages[0].device_bytes, 16 * kGiB);
  EXPECT_LE(make_plan(shared, flash_next(), {.vram_gib = {1e30}}).stages[0].device_bytes, alone);
}

TEST(Plan, TakesOnlyCardsThatWork) {
  Machine machine = desktop(12);
  machine.cards[0].free_bytes = 0;
  machine.cards.push_back({"broken", 48 * kGiB, 48 * kGiB, "no kernels for it"});
  machine.cards.push_back({"larger", 24 * kGiB, 23 * kGiB});
  EXPECT_EQ(make_plan(machine, flash_next(), {}).devices(), "gpu:2");
  EXPECT_TRUE(refuses(machine, {.device = {DeviceChoice::Kind::kGpu, {1}}}, "no kernels for it"));
  EXPECT_TRUE(refuses(machine, {.device = {DeviceChoice::Kind::kGpu, {3}}}, "the last card is gpu:2"));
}

TEST(Plan, FallsBackToTheCpuOnlyWithAWarning) {
  const Plan plan = make_plan(desktop(4, 96), flash_next(), {});
  EXPECT_FALSE(plan.on_cards());
  EXPECT_LE(plan.chunk_rows, 512);
  ASSERT_EQ(plan.warnings.size(), 1U);
  EXPECT_NE(plan.warnings[0].find("not using gpu:0"), std::string::npos);
}

TEST(Plan, LeavesOutEfficiencyCores) {
  Machine hybrid = desktop(24);
  hybrid.cores = 24;
  EXPECT_EQ(make_plan(hybrid, flash_next(), {}).threads, 8);
  EXPECT_EQ(make_plan(hybrid, flash_next(), {.threads = 25}).warnings.size(), 1U);
}

TEST(Plan, RefusesWithTheNumbersAndARemedy) {
  EXPECT_TRUE(refuses(desktop(24, 10), {}, "of its 46.8 GiB of experts"));
  EXPECT_TRUE(refuses(desktop(24), {.ram_gib = 1}, "the model needs 6.7 GiB"));
  EXPECT_TRUE(refuses(desktop(0, 14), {}, "no card was found: no driver"));
  EXPECT_TRUE(refuses(desktop(4, 14), {}, "not using gpu:0"));
  EXPECT_TRUE(refuses(desktop(24), {.ram_gib = 4}, "raise --ram-gib"));
  EXPECT_TRUE(refuses(desktop(4), {.device = kFirstCard}, "3.9 GiB of dense weights"));
  EXPECT_TRUE(refuses(desktop(12), {.device = kFirstCard, .context = 524288}, "lower --context"));
  EXPECT_TRUE(refuses(desktop(24), {.context = INT32_MAX, .parallel = INT32_MAX}, "lower --parallel"));
  EXPECT_TRUE(refuses(desktop(0), {.device = kFirstCard}, "no driver"));
  EXPECT_TRUE(refuses(desktop(24), {.threads = 0}, "--threads"));
}

TEST(PlanOptions, ParsesDevices) {
  EXPECT_EQ(parse_device_choice("cpu").kind, DeviceChoice::Kind::kCpu);
  EXPECT_EQ(parse_device_choice("gpu:12").cards, std::vector{12});
  for (const char* text :
       {"", "cuda", "gpu:", "gpu:-1", "gpu:1x", "gpu:99999999999", "gpu:0,", "gpu:0,1", "gpu:0,cpu"}) {
    EXPECT_THROW(parse_device_choice(text), Error) << text;
  }
}

TEST(PlanOptions, ASimulationIsAListInAnyOrder) {
  EXPECT_EQ(parse_simulation("no-overlap, link=6.5,avx2"), (Simulation{true, 6.5, true}));
  for (const char* text : {"avx2", "link=6", "no-overlap", "avx2,link=0.5,disk=3,no-overlap"}) {
    EXPECT_EQ(simulation_text(parse_simulation(text)), text);
  }
  for (const char* text :
       {"", "avx2,", "avx512", "link", "link=", "link=0", "link=6GB", "link=6,5", "link=nan", "disk=0"}) {
    EXPECT_THROW(parse_simulation(text), Error) << text;
  }
}

TEST(Plan, NamesEachShortcutThatIsOn) {
  const auto shortcuts_in = [](const PlanOptions& options) {
    std::vector<std::string> names;
    for (const Choice& choice : make_plan(desktop(24), flash_next(), options).choices) {
      if (choice.subject == "shortcut") names.push_back(choice.value);
    }
    return names;
  };
  EXPECT_TRUE(shortcuts_in({}).empty());
  EXPECT_EQ(shortcuts_in({.shortcuts = {7, true}}), (std::vector<std::string>{"skip-misses-after 7", "int8-dense"}));
}

TEST(Plan, ShowsASimulationAndWhatItCannotAffect) {
  const PlanOptions options{.simulate = parse_simulation("avx2,link=6")};
  const Plan plan = make_plan(desktop(24), flash_next(), options);
  EXPECT_TRUE(plan_lines(plan).at(1).starts_with("simulating    avx2,link=6 ("));
  EXPECT_TRUE(plan.warnings.empty());
  EXPECT_EQ(make_plan(desktop(0, 128), flash_next(), options).warnings.size(), 1U);
}

}  // namespace
}  // namespace varve
