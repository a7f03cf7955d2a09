#include "engine/self_check/self_check.h"

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <map>
#include <set>

#include "engine/self_check/kept_outcome.h"
#include "engine/self_check/race.h"
#include "engine/self_check/timed_layers.h"
#include "gpu/code_objects.h"
#include "gpu/kernels/matmul.h"
#include "gpu/kernels/narrow_experts.h"
#include "gpu/kernels/rows.h"
#include "platform/file.h"
#include "support/cards.h"
#include "support/files.h"

namespace varve::self_check {
namespace {

using gpu::EmulatedLaunch;
using testing::CardKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Outcome outcome_with(const std::function<void(EmulatedLaunch&)>& tamper) {
  return check_card([&] { return gpu::open_emulator({.tamper = tamper}); });
}

gpu::Handicap handicap_of(const Outcome& outcome) {
  gpu::Handicap handicap;
  outcome.withhold(handicap);
  return handicap;
}

template <class Args>
void change_arguments(EmulatedLaunch& launch, const std::function<void(Args&)>& change) {
  Args args;
  std::memcpy(&args, launch.parameter.data(), sizeof(args));
  change(args);
  std::memcpy(launch.parameter.data(), &args, sizeof(args));
}

class SelfCheck : public testing::OnEachCard {};
VARVE_ON_EACH_CARD(SelfCheck);

TEST_P(SelfCheck, ASoundCardPassesAfterLaunchingEveryKernel) {
  std::set<std::string_view> unused;
  for (const std::string_view kernel : gpu::emulated_kernels()) unused.insert(kernel);
  const Outcome outcome = check_card([&] {
    return testing::open_card(GetParam(), {.tamper = [&](EmulatedLaunch& launch) { unused.erase(launch.kernel); }});
  });
  EXPECT_EQ(outcome.refusal, "");
  EXPECT_THAT(outcome.warnings(), IsEmpty());
  // With this much room, another card's rounding is no fault.
  for (const Finding& finding : outcome.findings) {
    EXPECT_LE(finding.error, 0.7 * finding.limit) << finding.trial << ", " << finding.output;
  }
  if (on_real_card()) return;
  if (GetParam() != testing::CardKind::kEmulatedNvidia) {  // 64 KiB of shared memory are too few, at any width
    for (const char* kernel : {"hyper_down_many", "hyper_activate", "hyper_up_many"})
      EXPECT_EQ(unused.erase(kernel), 1U);
  }
  // These only measure or simulate. Any other needs a trial in engine/self_check/trials.cpp.
  EXPECT_THAT(unused, ElementsAre("begin_copy", "busy_matrix_units", "hold_copy", "read_memory"));
}

TEST(FaultyCard, IsRefusedIfAKernelDoesNothing) {
  const Outcome outcome = outcome_with([](EmulatedLaunch& launch) { launch.lost = launch.kernel == "swiglu"; });
  EXPECT_EQ(outcome.refusal, "row ops, 3 rows: no valid result (SwiGLU)");
}

TEST(FaultyCard, IsRefusedIfItLosesTheExpertsThatAPromptKeeps) {
  const Outcome outcome = outcome_with([](EmulatedLaunch& launch) { launch.lost = launch.kernel == "copy_records"; });
  EXPECT_THAT(outcome.refusal, HasSubstr("experts, 19 rows"));
}

TEST(FaultyCard, IsRefusedIfOneFormatFailsInOneLoopOfTheWideProduct) {
  for (const int most_rows : {gpu::kMatmulRows / 2, gpu::kMatmulRows}) {
    const Outcome outcome = outcome_with([=](EmulatedLaunch& launch) {
      if (launch.kernel != "matmul_Q4_K") return;
      change_arguments<gpu::MatmulArgs>(launch, [&](const gpu::MatmulArgs& args) {
        const int rows = args.runs != nullptr ? args.runs->count : std::min(args.rows, args.block_rows);
        launch.lost = rows > most_rows / 2 && rows <= most_rows;
      });
    });
    EXPECT_THAT(outcome.refusal, HasSubstr("(Q4_K)")) << most_rows;
  }
}

TEST(FaultyCard, IsRefusedIfAKernelIsOnePercentOff) {
  const Outcome outcome = outcome_with([](EmulatedLaunch& launch) {
    if (launch.kernel == "short_norm") {
      change_arguments<gpu::ShortNormArgs>(launch, [](gpu::ShortNormArgs& args) { args.op.epsilon = 0.04F; });
    }
  });
  EXPECT_THAT(outcome.refusal, HasSubstr("row ops, 3 rows: off by 1."));
}

TEST(FaultyCard, IsRefusedIfAKernelFaults) {
  const Outcome outcome = outcome_with([](EmulatedLaunch& launch) { launch.shape.shared_bytes = 0; });
  EXPECT_THAT(outcome.refusal, HasSubstr("short_norm"));
}

TEST(FaultyCard, LosesOnlyWhatFails) {
  const Outcome outcome = outcome_with(
      [](EmulatedLaunch& launch) { launch.lost = launch.kernel == "fetch_blocks" || launch.shape.overlap; });
  EXPECT_EQ(outcome.refusal, "");
  EXPECT_THAT(outcome.warnings(), ElementsAre(HasSubstr("reads of pinned RAM failed the self-check (attention"),
                                              HasSubstr("overlapping launches failed the self-check (row ops")));
  EXPECT_EQ(handicap_of(outcome), (gpu::Handicap{.no_overlap = true, .no_pinned_reads = true}));
}

TEST(FaultyCard, LosesItsGraphsIfTheHostCannotAnswerDuringOne) {
  const auto hasten = [](EmulatedLaunch& launch) {
    if (launch.kernel != "expert_product") return;
    change_arguments<gpu::ExpertProductArgs>(launch, [](auto& args) { args.mailbox.patience_ns = 1'000'000; });
  };
  const Outcome outcome = check_card([&] {
    return gpu::handicapped(gpu::open_emulator({.tamper = hasten, .waits_for_graphs = true}),
                            {.no_overlap = true, .no_pinned_reads = true});
  });
  EXPECT_EQ(outcome.refusal, "");
  EXPECT_THAT(outcome.warnings(),
              ElementsAre(HasSubstr("graphs failed the self-check (experts, 3 rows: the GPU waited")));
}

/// A card on which doing without an ability multiplies a layer's time.
class Race : public ::testing::Test {
 protected:
  gpu::Handicap winner(double dot_products, double no_overlap) {
    judge_.seconds = [&](const gpu::Handicap& way) {
      if (++timings_ == failing_timing_) fail("out of memory");
      return 1e-4 * (way.portable_products ? dot_products : 1) * (way.no_overlap ? no_overlap : 1) *
             (timings_ == disturbed_timing_ ? 2 : 1);
    };
    race_abilities(card_, judge_, outcome_);
    return handicap_of(outcome_);
  }

  gpu::CardInfo card_{.overlaps_launches = true, .reads_pinned = true, .specialised_products = true};
  Judge judge_{[](const gpu::Handicap&) { return std::string(); }};
  Outcome outcome_;
  int timings_ = 0, disturbed_timing_ = 0, failing_timing_ = 0;
};

TEST_F(Race, KeepsWhatIsFasterOrAboutAsFast) {
  EXPECT_EQ(winner(1.2, 0.98), gpu::Handicap{});
  EXPECT_EQ(outcome_.races[2], "a layer takes 100 us with, and 120 without");
}

TEST_F(Race, GivesUpWhatIsClearlySlowerWithoutAWarning) {
  EXPECT_EQ(winner(0.9, 1.1), gpu::Handicap{.portable_products = true});
  outcome_ = {};
  EXPECT_EQ(winner(0.9, 0.9), (gpu::Handicap{.no_overlap = true, .portable_products = true}));
  EXPECT_THAT(outcome_.warnings(), IsEmpty());
}

TEST_F(Race, IsNotDecidedByOneDisturbedOrFailedTiming) {
  for (int* timing : {&disturbed_timing_, &failing_timing_}) {
    for (*timing = 1; *timing <= 4; ++*timing) {
      timings_ = 0;
      outcome_ = {};
      EXPECT_EQ(winner(1.1, 1.1), gpu::Handicap{}) << *timing;
    }
    *timing = 0;
  }
}

TEST_F(Race, IsNeverWonByWhatIsWrong) {
  judge_.fault = [](const gpu::Handicap& way) { return way.portable_products ? "off by 9%" : ""; };
  EXPECT_EQ(winner(0.5, 0.9), gpu::Handicap{.no_overlap = true});
  EXPECT_THAT(outcome_.races[2], HasSubstr("off by 9%"));
}

TEST_F(Race, LeavesOutWhatFailedOrIsNotOffered) {
  card_.overlaps_launches = false;
  outcome_.faults[2] = "wrong";
  EXPECT_EQ(winner(2, 0.5), gpu::Handicap{.portable_products = true});
  EXPECT_EQ(timings_, 0);
}

// An emulator would take minutes over these launches, so it only checks them.
TEST(TimedLayers, LaunchEveryKernelThatAModelHasASiblingFor) {
  std::map<std::string_view, int> launches;
  const auto drop = [&](EmulatedLaunch& launch) {
    ++launches[launch.kernel];
    launch.lost = true;
  };
  time_layer(gpu::open_emulator({.memory_bytes = std::size_t{512} << 20, .shared_bytes = 100 * 1024, .tamper = drop}));
  for (const char* kernel : {"hyper_down_bf16", "hyper_up_bf16", "project", "expert_product"}) {
    EXPECT_GE(launches[kernel], 24) << kernel;
  }
}

class Kept : public ::testing::Test {
 protected:
  void SetUp() override {
    replace_file(card_.library, "a driver");
    KeptOutcome(kept_, card_).write({.faults = {"", "it went\nwrong"}, .slower = {false, false, true}});
  }

  bool holds_for(const gpu::CardInfo& card) const { return KeptOutcome(kept_, card).read().has_value(); }

  const testing::TemporaryFolder folder_;
  const std::filesystem::path kept_ = folder_ / "kept";
  const gpu::CardInfo card_{.name = "A card",
                            .architecture = "gfx1100",
                            .pci_address = "0000:03:00.0",
                            .software = "HIP 7.1.0",
                            .library = (folder_ / "driver").string()};
};

TEST_F(Kept, HasTheFaultsAndWhatWasSlower) {
  const Outcome outcome = KeptOutcome(kept_, card_).read().value();
  EXPECT_THAT(outcome.faults, ElementsAre("", "it went wrong", "", ""));
  EXPECT_EQ(handicap_of(outcome), (gpu::Handicap{.no_pinned_reads = true, .portable_products = true}));
}

TEST_F(Kept, IsForOneCardDriverAndBuild) {
  for (const auto field : {&gpu::CardInfo::name, &gpu::CardInfo::pci_address, &gpu::CardInfo::software}) {
    gpu::CardInfo other = card_;
    other.*field += "1";
    EXPECT_FALSE(holds_for(other)) << other.*field;
  }
  const std::uint8_t image[] = {1, 2, 3};
  gpu::code_objects().push_back({"gfx1100", image});
  EXPECT_FALSE(holds_for(card_));
  gpu::code_objects().pop_back();
  EXPECT_TRUE(holds_for(card_));
  replace_file(card_.library, "a newer driver");
  EXPECT_FALSE(holds_for(card_));
}

TEST_F(Kept, IsNotBelievedIfCutShort) {
  const std::filesystem::path file = std::filesystem::directory_iterator(kept_)->path();
  const std::string text = read_file(file);
  for (std::size_t bytes = 0; bytes < text.size(); ++bytes) {
    std::ofstream(file, std::ios::binary) << text.substr(0, bytes);
    ASSERT_FALSE(holds_for(card_)) << bytes;
  }
}

TEST_F(Kept, IsForgottenAfterARefusal) {
  KeptOutcome(kept_, card_).write({.refusal = "wrong"});
  EXPECT_FALSE(holds_for(card_));
}

}  // namespace
}  // namespace varve::self_check
