#include "tiers/planner/layouts.h"

#include <gtest/gtest.h>

#include <random>

#include "support/flash_next.h"
#include "support/siblings.h"
#include "support/sound_plan.h"

namespace varve {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30, kGiga = 1'000'000'000;

Card card(std::uint64_t gib, std::uint64_t link_gb = 25, std::uint64_t teraflops = 120, std::uint64_t memory_gb = 900) {
  return {"a card",         gib * kGiB, gib * kGiB - kGiB / 2, "", link_gb * kGiga, teraflops * 1000 * kGiga,
          memory_gb * kGiga};
}

Machine machine_with(std::vector<Card> cards, std::uint64_t ram_gib = 96) {
  return {.cores = 8,
          .performance_cores = 8,
          .ram_bytes = ram_gib * kGiB,
          .available_ram_bytes = ram_gib * kGiB,
          .cards = std::move(cards)};
}

Plan plan_for(std::vector<Card> cards, const PlanOptions& options = {}) {
  return make_plan(machine_with(std::move(cards)), testing::flash_next(), options);
}

std::string refusal_of(const PlanOptions& options) {
  try {
    plan_for({card(24), card(4)}, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "it was accepted";
}

TEST(Layouts, EqualCardsShareTheLayersEvenly) {
  const Plan plan = plan_for({card(24), card(24)});
  EXPECT_EQ(plan.devices(), "gpu:0,gpu:1");
  EXPECT_EQ(plan.stages[0].end_layer, 24);
  EXPECT_GE(plan.pass_rows, 4 * plan.chunk_rows);
  EXPECT_NE(plan_lines(plan).at(1).find("predicted"), std::string::npos);
  EXPECT_EQ(plan_for({card(12), card(12), card(12), card(12)}).stages.size(), 4U);
}

TEST(Layouts, ASlowLinkOrASmallCardGetsFewerLayers) {
  const auto layers_on_the_second = [](const Card& second) {
    for (const StagePlan& stage : plan_for({card(16, 13), second}).stages) {
      if (stage.card == 1) return stage.end_layer - stage.first_layer;
    }
    return 0;
  };
  for (const Card& lesser : {card(16, 2), card(8, 13)}) {
    EXPECT_GT(layers_on_the_second(lesser), 0);
    EXPECT_LT(layers_on_the_second(lesser), 24);
  }
}

TEST(Layouts, ACardThatWouldSlowTheOtherIsLeftOutUnlessItIsNamed) {
  const std::vector<Card> cards = {card(8, 3, 20, 200), card(96, 50, 500, 1800)};
  EXPECT_EQ(plan_for(cards).devices(), "gpu:1");
  const Plan named = plan_for(cards, {.device = parse_device_choice("gpu:1, gpu:0")});
  EXPECT_EQ(named.devices(), "gpu:1,gpu:0");
  EXPECT_EQ(named.warnings.size(), 1U);
}

TEST(Layouts, CardsTooSmallAloneRunTheModelTogether) {
  EXPECT_EQ(plan_for({card(4)}).devices(), "cpu");
  EXPECT_EQ(plan_for({card(4), card(5)}).stages.size(), 2U);
}

TEST(Layouts, ACardThatIsNamedTwiceIsDivided) {
  const DeviceChoice twice = parse_device_choice("gpu:0,gpu:0");
  const Plan plan =
      plan_for({card(80)}, {.device = twice, .split = parse_split("20, 28"), .vram_gib = parse_vram_limits("12,24")});
  EXPECT_EQ(plan.stages[0].end_layer, 20);
  EXPECT_NEAR(static_cast<double>(plan.stages[0].device_bytes) / kGiB, 11.7, 0.1);
  EXPECT_NEAR(static_cast<double>(plan.stages[1].device_bytes) / kGiB, 23.7, 0.1);
  EXPECT_NEAR(static_cast<double>(plan_for({card(24)}, {.device = twice}).stages[1].device_bytes) / kGiB, 11.4, 0.1);
}

TEST(Layouts, ListsThatDoNotAgreeAreRefusedByName) {
  const DeviceChoice both = parse_device_choice("gpu:0,gpu:1");
  const std::pair<PlanOptions, std::string> cases[] = {
      {{.vram_gib = parse_vram_limits("11,5")}, "as in 11.5"},
      {{.split = {24, 24}}, "--device gpu:0,gpu:1 --split 24,24"},
      {{.device = both, .split = {24, 25}}, "49 layers, but the model has 48"},
      {{.device = both, .split = {1, 47}}, "cannot use gpu:1"},
      {{.device = parse_device_choice("gpu:0,gpu:2")}, "the last card is gpu:1"},
  };
  for (const auto& [options, words] : cases)
    EXPECT_NE(refusal_of(options).find(words), std::string::npos) << refusal_of(options);
  for (const char* text : {"", "24,", "0,48", "-1", "24;24", "1e99", "nan"}) {
    EXPECT_THROW(parse_split(text), Error) << text;
    EXPECT_THROW(parse_vram_limits(text), Error) << text;
  }
}

Plan plan_27b(double bits, std::vector<Card> cards, const PlanOptions& options = {}, std::uint64_t ram_gib = 64) {
  return make_plan(machine_with(std::move(cards), ram_gib), testing::sibling_needs(testing::kShape27B, bits), options);
}

TEST(CpuLayers, AreAsFewAsLeaveAFairContext) {
  for (const auto& [bits, gib] : {std::pair(testing::kIq4XsBits, 12), {testing::kQ8Bits, 12}, {testing::kQ8Bits, 16}}) {
    const Plan plan = plan_27b(bits, {card(gib)});
    ASSERT_EQ(plan.devices(), "cpu,gpu:0");
    EXPECT_GE(plan.context, 32768);
    EXPECT_GT(plan.stages[1].device_bytes, (gib - 1) * kGiB);
    // At least two thirds of the card hold weights.
    const ModelNeeds model = testing::sibling_needs(testing::kShape27B, bits);
    EXPECT_GT(model.part(plan.stages[1].first_layer, 64).dense_bytes, gib * kGiB / 3 * 2);
    EXPECT_TRUE(plan_lines(plan).at(0).ends_with("(the model is too large for the VRAM)"));
    ASSERT_EQ(plan.warnings.size(), 1U);
    EXPECT_TRUE(plan.warnings[0].starts_with(message("the CPU computes {} of 64 layers", plan.stages[0].end_layer)));
  }
}

TEST(CpuLayers, AreTakenOnlyWhereTheyAreNeededAndHelp) {
  const DeviceChoice first = parse_device_choice("gpu:0");
  EXPECT_EQ(plan_27b(testing::kIq4XsBits, {card(24)}).devices(), "gpu:0");
  EXPECT_EQ(plan_27b(testing::kIq4XsBits, {card(12), card(12)}).devices(), "gpu:0,gpu:1");
  EXPECT_EQ(plan_27b(testing::kIq4XsBits, {card(15)}, {.context = 4096}).devices(), "gpu:0");
  EXPECT_EQ(plan_27b(testing::kIq4XsBits, {card(15)}, {.context = 131072}).devices(), "cpu,gpu:0");
  EXPECT_EQ(plan_27b(testing::kQ8Bits, {card(12), card(12)}).devices(), "cpu,gpu:0,gpu:1");
  EXPECT_EQ(plan_27b(testing::kQ8Bits, {card(12), card(12)}, {.device = first}).devices(), "cpu,gpu:0");
  EXPECT_EQ(plan_27b(testing::kQ8Bits, {card(1)}).devices(), "cpu");
  EXPECT_THROW(plan_27b(testing::kQ8Bits, {card(12)}, {}, 12), Error) << "RAM does not hold the rest";
}

class AnyMachine : public ::testing::Test {
 protected:
  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  Card any_card() { return {card(between(2, 48), between(1, 50), between(20, 400), between(200, 1800))}; }
  ModelNeeds any_model() { return published_files()[random_() % published_files().size()].needs(); }

 private:
  std::mt19937 random_{11};
};

TEST_F(AnyMachine, GetsNoPlanThatExceedsABudget) {
  int plans = 0, splits = 0, beside_cpu = 0;
  for (int trial = 0; trial < 900 && !HasFailure(); ++trial) {
    Machine machine = machine_with({}, between(4, 200));
    for (int count = between(0, 3); count > 0; --count) {
      Card& added = machine.cards.emplace_back(any_card());
      if (one_in(3)) added.free_bytes = added.free_bytes / 100 * between(0, 100);
      if (one_in(10)) added.fault = "broken";
    }
    const ModelNeeds model = one_in(3) ? testing::sibling_needs(testing::kShape27B, between(2, 16)) : any_model();
    PlanOptions options;
    if (one_in(3)) options.device = {DeviceChoice::Kind::kGpu, {between(0, 1), between(0, 1)}};
    if (!options.device.cards.empty() && one_in(2)) {
      const int first = between(1, 47);
      options.split = {first, model.layer_count() - first};
    }
    if (one_in(3)) options.vram_gib = {1.0 * between(2, 40)};
    if (!options.device.cards.empty() && one_in(2)) options.vram_gib = {1.0 * between(2, 40), 1.0 * between(2, 40)};
    if (one_in(3)) options.ram_gib = between(2, 100);
    if (one_in(3)) options.context = between(100, 400'000);
    if (one_in(4)) options.parallel = between(1, 16);
    if (one_in(4)) options.kv = one_in(2) ? KvType::kF16 : KvType::kInt8;
    SCOPED_TRACE(trial);
    try {
      const Plan plan = make_plan(machine, model, options);
      testing::expect_sound(plan, machine, model, options);
      ++plans;
      if (plan.stages.size() > 1) ++(plan.on_cards() ? splits : beside_cpu);
    } catch (const Error& error) {
      const std::string reason = error.what();
      EXPECT_TRUE(reason.starts_with("not enough RAM") || reason.starts_with("cannot use gpu:") ||
                  reason.starts_with("there is no gpu:"))
          << reason;
    }
  }
  EXPECT_GT(plans, 250);
  EXPECT_GT(splits, 50);
  EXPECT_GT(beside_cpu, 25);
}

TEST_F(AnyMachine, IsNotPredictedToLoseByASecondCard) {
  const PlanOptions options;
  int splits = 0;
  for (int trial = 0; trial < 150; ++trial) {
    const Machine machine = machine_with({any_card(), any_card()}, between(40, 200));
    const ModelNeeds model = any_model();
    const Planning planning{machine, model, options};
    const auto seat = [&](int index, int layers) { return Seat{index, vram_budget(machine.cards[index], {}), layers}; };
    const Plan plan = make_plan(machine, model, options);
    if (plan.stages.size() < 2) continue;
    ++splits;
    const int first = plan.stages[0].end_layer;
    const Layout both = assess(planning, {seat(*plan.stages[0].card, first), seat(*plan.stages[1].card, 48 - first)});
    for (const int index : {0, 1}) {
      const Layout alone = assess(planning, {seat(index, 48)});
      if (!alone.fits()) continue;
      EXPECT_LE(both.window, alone.window) << trial;
      EXPECT_LE(both.short_prompt, alone.short_prompt) << trial;
    }
  }
  EXPECT_GT(splits, 30);
}

}  // namespace
}  // namespace varve
