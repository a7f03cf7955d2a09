#include <gtest/gtest.h>

#include <filesystem>

#include "app/plan_json.h"
#include "support/siblings.h"
#include "support/sound_plan.h"
#include "tiers/published_files.h"
#include "tiers/published_fit.h"

namespace varve {
namespace {

struct Example {
  const char* name;
  std::size_t cards;
  std::uint64_t available_gib;
};

constexpr Example kExamples[] = {{"two-7900xtx-oculink", 2, 60},      {"7900xtx-xeon-ddr3", 1, 58},
                                 {"r9700-windows", 1, 184},           {"7900xtx-ryzen-3600", 1, 58},
                                 {"two-7900xtx-two-sockets", 2, 220}, {"minimum-12gb", 1, 28}};

Machine machine_of(const std::string& name) { return read_machine_file("examples/machines/" + name + ".json"); }

TEST(ExampleMachines, GetASoundPlanOrAClearRefusalForEachPublishedFile) {
  ASSERT_EQ(std::distance(std::filesystem::directory_iterator("examples/machines"), {}), std::ssize(kExamples));
  int refusals = 0;
  for (const Example& example : kExamples) {
    const Machine machine = machine_of(example.name);
    const std::uint64_t ram = (example.available_gib - 1) << 30;  // one is the program's
    for (const PublishedFile& file : published_files()) {
      SCOPED_TRACE(message("{} on {}", file.quantisation, example.name));
      const ModelNeeds model = file.needs();
      const std::uint64_t experts = model.whole().expert_bytes;
      try {
        const Plan plan = make_plan(machine, model, {});
        testing::expect_sound(plan, machine, model, {});
        EXPECT_LE(experts / 8, ram);
        EXPECT_EQ(plan.short_of_ram, experts > ram);
        EXPECT_EQ(plan.warnings.empty(), experts <= ram);
        EXPECT_TRUE(plan.on_cards());
        EXPECT_EQ(plan.stages.size(), example.cards);
        const bool minimum = machine.cards[0].total_bytes >> 30 == 12;
        EXPECT_GE(plan.context, minimum ? 131072 : 262144);
        EXPECT_GE(plan.chunk_rows, minimum ? 1024 : 4096);
      } catch (const Error& error) {
        ++refusals;
        const std::string reason = error.what();
        EXPECT_GT(experts / 8, ram) << reason;
        EXPECT_TRUE(reason.starts_with("not enough RAM") && reason.find("smaller quantisation") != std::string::npos)
            << reason;
      }
    }
  }
  EXPECT_EQ(refusals, 1) << "BF16 on the minimum";
}

TEST(ExampleMachines, AreToldWhichQuantisationsFit) {
  const std::vector<std::string> lines = published_file_lines(machine_of("minimum-12gb"), {});
  ASSERT_EQ(lines.size(), published_files().size() + 1);
  EXPECT_TRUE(lines[4].starts_with("ISTA-DASLab IQ3_S") && lines[4].ends_with("% on disk")) << lines[4];
  EXPECT_NE(lines.back().find("no: not enough RAM"), std::string::npos) << lines.back();
  const std::string roomy = published_file_lines(machine_of("two-7900xtx-two-sockets"), {})[1];
  EXPECT_TRUE(roomy.ends_with("gpu:0,gpu:1, 262144 tokens as f16, 100% of experts in VRAM")) << roomy;
}

TEST(ExampleMachines, RunTheSiblingsOnTheirCardsWithAContextForAgents) {
  for (const Example& example : kExamples) {
    const Machine machine = machine_of(example.name);
    for (const testing::SiblingShape& shape : {testing::kShape27B, testing::kShape35B}) {
      for (const double bits : {testing::kIq4XsBits, testing::kQ8Bits}) {
        SCOPED_TRACE(message("{} layers at {} bits on {}", shape.layers, bits, example.name));
        const ModelNeeds model = testing::sibling_needs(shape, bits);
        const Plan plan = make_plan(machine, model, {});
        testing::expect_sound(plan, machine, model, {});
        EXPECT_TRUE(plan.stages.back().card);
        EXPECT_GE(plan.context, 32768);
        std::uint64_t vram = 0;
        for (const Card& card : machine.cards) vram += card.free_bytes;
        EXPECT_EQ(plan.on_cards(), model.whole().dense_bytes < vram);
      }
    }
  }
}

}  // namespace
}  // namespace varve
