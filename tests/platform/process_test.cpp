#include <gtest/gtest.h>

#include <csignal>
#include <future>
#include <thread>

#include "platform/folders.h"
#include "platform/memory.h"
#include "platform/signals.h"
#include "platform/topology.h"
#include "platform/video_memory.h"
#include "support/system.h"

namespace varve {
namespace {

TEST(Topology, PinningAThreadDoesNotHideTheOtherCores) {
  const std::vector<Core> cores = usable_cores();
  std::thread([&] {
    EXPECT_TRUE(pin_this_thread(cores.back().cpu));
    EXPECT_EQ(usable_cores(), cores);
  }).join();
}

TEST(StopSignals, TellOnlyOfASignal) {
  bool told = false;
  {
    const StopSignals quiet([&] { told = true; });
  }
  EXPECT_FALSE(told);

  std::promise<void> stopped;
  const StopSignals signals([&] { stopped.set_value(); });
  EXPECT_FALSE(signals.received());
  std::raise(SIGTERM);
  stopped.get_future().wait();
  EXPECT_TRUE(signals.received());
}

TEST(StopSignalsDeathTest, TheSameSignalAgainEndsTheProcess) {
  const auto twice = [] {
    const StopSignals signals;
    std::raise(SIGINT);
    std::fputs("survived one", stderr);
    std::fflush(stderr);
    std::raise(SIGINT);
  };
  EXPECT_DEATH(twice(), "survived one");
}

TEST(FoldersDeathTest, LieUnderAHomeOfAnyName) {
  const auto check = [] {
    const std::filesystem::path home = std::filesystem::current_path() / "Zoë 王";
    testing::set_variable(testing::kHomeVariable, home.string());
    testing::set_variable("XDG_CACHE_HOME", "");
    std::_Exit(cache_folder() == home / ".cache" / "varve" ? 0 : 1);
  };
  EXPECT_EXIT(check(), ::testing::ExitedWithCode(0), "");
}

TEST(HostMemory, SomeButNotAllIsAvailable) {
  const HostMemory memory = host_memory();
  EXPECT_GT(memory.available_bytes, 0U);
  EXPECT_LT(memory.available_bytes, memory.total_bytes);
}

TEST(VideoMemory, ACardThatIsNotThereHasNoBudget) {
  for (const char* address : {"", "card", "0000:fe:1f.7"}) EXPECT_EQ(video_budget_left(address), std::nullopt);
}

}  // namespace
}  // namespace varve
