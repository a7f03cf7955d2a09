#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "app/shutdown.h"

namespace varve {
namespace {

using namespace std::chrono_literals;

TEST(Shutdown, ASignalWakesAThreadThatIsAlreadyWaiting) {
  const Shutdown shutdown(1min);
  const std::jthread sender([] {
    std::this_thread::sleep_for(50ms);
    kill(getpid(), SIGTERM);
  });
  shutdown.wait_until_asked();
  EXPECT_TRUE(shutdown.asked());
}

}  // namespace
}  // namespace varve
