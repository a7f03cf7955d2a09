// A card that stops answering.

#include <array>
#include <future>

#include "gpu/lesser_card.h"
#include "gpu/vendors/hang_watch.h"
#include "stub_runtime.h"

namespace varve::testing {
namespace {

using namespace std::chrono_literals;
using gpu::Driver;
using gpu::HangWatch;
using gpu::Stream;

/// Its own thread never gets to look.
class Watch : public ::testing::Test {
 protected:
  bool looks_hung_within(int looks) {
    bool hung = false;
    for (int look = 0; look < looks; ++look) hung |= watch_.looks_hung();
    return hung;
  }

  HangWatch watch_{"card", 1000h};
};

TEST_F(Watch, LeavesAnIdleCardAlone) { EXPECT_FALSE(looks_hung_within(100)); }

TEST_F(Watch, GivesEachWaitTheWholeLimit) {
  for (int call = 0; call < 3; ++call) {
    const HangWatch::Wait wait(watch_);
    EXPECT_FALSE(looks_hung_within(HangWatch::kLooks));
  }
}

TEST_F(Watch, IsNotPutOffByCallsThatReturnMeanwhile) {
  const HangWatch::Wait wait(watch_);
  EXPECT_FALSE(looks_hung_within(HangWatch::kLooks));
  std::async(std::launch::async, [&] { const HangWatch::Wait other(watch_); }).get();
  EXPECT_TRUE(looks_hung_within(1));
}

struct Call {
  const char* name;
  void (*make)(Driver& driver, Stream stream);
};

constexpr Call kCalls[] = {
    {"Synchronize", [](Driver& driver, Stream stream) { driver.synchronize(stream); }},
    {"Poll",
     [](Driver& driver, Stream stream) { driver.synchronize_doing(stream, [] { std::this_thread::sleep_for(1ms); }); }},
    {"Copy",
     [](Driver& driver, Stream stream) {
       std::array<int, 2> words{};
       driver.copy(&words[0], &words[1], sizeof(int), stream);
     }},
};

class HangDeathTest : public OnStubRuntime, public ::testing::WithParamInterface<Call> {
 protected:
  void hang() {
    const auto driver = gpu::handicapped(gpu::open_driver(0, lib_dirs_, 2s), {.no_overlap = true});
    const Stream stream = driver->create_stream();
    stub_.hung = true;
    std::fputs("it hangs now\n", stderr);
    GetParam().make(*driver, stream);
    std::_Exit(0);
  }
};

TEST_P(HangDeathTest, EndsTheProgramWithTheCause) {
  EXPECT_EXIT(hang(), ::testing::ExitedWithCode(1),
              "it hangs now\nerror: the Stub Radeon has hung: no answer for 2 s. Start Varve again");
}

INSTANTIATE_TEST_SUITE_P(In, HangDeathTest, ::testing::ValuesIn(kCalls),
                         [](const auto& call) { return call.param.name; });

}  // namespace
}  // namespace varve::testing
