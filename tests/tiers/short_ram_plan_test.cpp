#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "support/flash_next.h"
#include "tiers/plan.h"

namespace varve {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

using testing::flash_next;

Machine computer(std::uint64_t vram_gib, std::uint64_t available_gib) {
  Machine machine{.cpu = "a processor",
                  .cores = 6,
                  .performance_cores = 6,
                  .ram_bytes = (available_gib + 4) * kGiB,
                  .available_ram_bytes = available_gib * kGiB};
  if (vram_gib > 0) machine.cards.push_back({"a card", vram_gib * kGiB, vram_gib * kGiB - kGiB / 2});
  return machine;
}

bool warns(const Plan& plan, const std::string& words) {
  return std::ranges::any_of(plan.warnings,
                             [&](const std::string& warning) { return warning.find(words) != std::string::npos; });
}

TEST(ShortRam, TheLeastMachineRunsAndIsToldThatItIsSlow) {
  const Plan plan = make_plan(computer(12, 28), flash_next(), {});
  EXPECT_TRUE(plan.on_cards());
  EXPECT_GT(plan.stages[0].expert_ram_bytes, 22 * kGiB);
  EXPECT_TRUE(warns(plan, "% of the experts stay on disk"));
  EXPECT_TRUE(warns(plan, "Full speed takes 47.8 GiB"));
  EXPECT_TRUE(warns(make_plan(computer(24, 120), flash_next(), {.ram_gib = 24}), "raise --ram-gib"));
}

TEST(ShortRam, NothingStaysOnDiskIfRamHoldsWhatTheCardLacks) {
  const Plan plan = make_plan(computer(24, 40), flash_next(), {});
  EXPECT_EQ(plan.choice("disk").value, "0 B of experts");
  EXPECT_TRUE(warns(plan, "the CPU computes all the experts that the card lacks"));
}

TEST(ShortRam, PromptChunksGrowToHideTheDisk) {
  EXPECT_GT(make_plan(computer(24, 24), flash_next(), {.context = 65536}).chunk_rows,
            make_plan(computer(24, 60), flash_next(), {.context = 65536}).chunk_rows);
}

TEST(ShortRam, NoPlanTakesMoreThanIsAvailable) {
  const Footprint model = flash_next().whole();
  for (const std::uint64_t vram_gib : {0, 12, 24, 80}) {
    for (std::uint64_t gib = 12; gib <= 64; ++gib) {
      const Plan plan = make_plan(computer(vram_gib, gib), flash_next(), {});
      const std::uint64_t experts = plan.total(&StagePlan::expert_ram_bytes);
      const std::uint64_t others = plan.on_cards() ? plan.prefix_cache.ram_bytes : plan.stages[0].device_bytes;
      EXPECT_LE(experts + others + kGiB, gib * kGiB) << vram_gib << ", " << gib;
      EXPECT_GE(plan.context, 4096) << vram_gib << ", " << gib;
      EXPECT_EQ(plan.short_of_ram, experts < model.expert_bytes - kGiB / 1024) << vram_gib << ", " << gib;
      EXPECT_EQ(warns(plan, "RAM is short"), plan.short_of_ram) << vram_gib << ", " << gib;
    }
  }
}

}  // namespace
}  // namespace varve
