// From a kernel's fault to the end of the server.

#include <gtest/gtest.h>

#include <atomic>

#include "app/shutdown.h"
#include "engine/model_executor.h"
#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "server/engine_keeper.h"
#include "support/files.h"

namespace varve {
namespace {

class FaultyCard : public ::testing::Test {
 protected:
  std::unique_ptr<Executor> load(const gpu::EmulatedCard& card) const {
    return load_executor(file_, {.threads = 1, .context = 256}, {},
                         [&](cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator(card)); });
  }

  /// Of a request with a wide pass, which is never replayed. Empty if it is answered.
  static std::string failure_in(EngineKeeper& keeper, TokenId token) {
    EventStream events = keeper.current()->submit({.prompt = Tokens(80, token), .max_tokens = 1});
    for (Event event = events.next(); !std::holds_alternative<Finished>(event); event = events.next()) {
      if (const auto* failed = std::get_if<Failed>(&event)) return failed->message;
    }
    return "";
  }

  const ModelFile file_ = ModelFile::open(testing::fixture("tiny-qwen35/tiny-qwen35-F16.gguf"));
  std::atomic<bool> faulty_ = false;
  Shutdown shutdown_{std::chrono::minutes(1)};
};

TEST_F(FaultyCard, EndsTheServerIfAKernelFaults) {
  const auto take_shared_memory_away = [this](gpu::EmulatedLaunch& launch) {
    if (faulty_ && launch.kernel == "norm_read") launch.shape.shared_bytes = 0;
  };
  EngineKeeper keeper([&] { return load({.tamper = take_shared_memory_away}); });
  keeper.on_breakdown([this](const std::string& why) { shutdown_.ask_because_of(why); });
  faulty_ = true;

  const std::string failure = failure_in(keeper, 1);
  ASSERT_NE(failure.find("has failed: kernel norm_read"), std::string::npos) << failure;
  try {
    shutdown_.wait_until_asked();
    ADD_FAILURE() << "the server would end as if all were well";
  } catch (const Error& error) {
    EXPECT_EQ(error.what(), failure);
  }
}

TEST_F(FaultyCard, ServesOnIfItOnlyRefusedALaunch) {
  const auto refuse = [this](const gpu::EmulatedLaunch& launch) {
    if (faulty_ && launch.kernel == "norm_read") fail("refused");
  };
  EngineKeeper keeper([&] { return load({.tamper = refuse}); });
  keeper.on_breakdown([this](const std::string& why) { shutdown_.ask_because_of(why); });
  faulty_ = true;
  EXPECT_EQ(failure_in(keeper, 1), "refused");
  faulty_ = false;
  EXPECT_EQ(failure_in(keeper, 2), "");
  EXPECT_FALSE(shutdown_.asked());
}

}  // namespace
}  // namespace varve
