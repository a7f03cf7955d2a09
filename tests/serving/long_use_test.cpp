#include "serving.h"

namespace varve::testing {
namespace {

using LongUse = Serving;

TEST_F(LongUse, AStreamOpensAtOnceAndSpeaksWhileItsPromptIsRead) {
  start();
  passes_allowed_ = 0;
  const auto connection = begin(asking(text_on(1, 10 * kChunk), 1, true));
  EXPECT_TRUE(connection->await("data: ", 2));
  EXPECT_EQ(passes_, 0);
}

TEST_F(LongUse, AnAbandonedPromptStopsAndItsRetryResumesThere) {
  for (const bool stream : {true, false}) {
    start();
    const Tokens prompt = text_on(1, 40 * kChunk);
    passes_ = 0;
    passes_allowed_ = 20;
    auto impatient = begin(asking(prompt, 1, stream));
    ASSERT_TRUE(eventually([&] { return metrics("/live/prompt_read") == 20 * kChunk; }));
    impatient.reset();
    ASSERT_TRUE(eventually([&] { return metrics("/totals/requests") == 1; }));
    EXPECT_EQ(metrics("/requests/0/finish"), "cancelled");

    passes_allowed_ = kUnlimited;
    ASSERT_TRUE(eventually([&] { return metrics("/live/state") == "idle"; }));
    EXPECT_LE(passes_, 21);
    EXPECT_GE(complete(prompt), 20 * kChunk);
  }
}

TEST_F(LongUse, GrowingConversationsAreAllAnsweredWithinTheMemory) {
  constexpr std::size_t kDevice = 4500, kRam = 1500;
  std::size_t most_ram = 0;
  std::ptrdiff_t most_snapshots = 0;
  adjust_ = [&](FakeExecutor& fake) {
    fake.memory = kDevice;
    fake.ram = kRam;
    fake.before_pass = [&] {
      most_ram = std::max(most_ram, fake.ram_used());
      most_snapshots = std::max(most_snapshots, fake.snapshots());
    };
  };
  start();
  std::vector<Tokens> conversations(5);
  conversations[0] = text_on(0, 2 * kRam);
  int reused = 0;
  for (int turn = 0; turn < 200; ++turn) {
    Tokens& text = conversations[turn % 5];
    text = text + text_on(turn % 5, 4);
    const Response response = post(kCompletions, asking(text, 2));
    ASSERT_EQ(response.status, 200) << turn << response.body;
    reused += json_of(response)["usage"]["prompt_tokens_details"]["cached_tokens"].get<int>();
    text = text + fake_reply(text, 2);
  }
  stop();
  EXPECT_GT(reused, 0);
  EXPECT_GT(most_ram, 0);
  EXPECT_LE(most_snapshots, limits_.checkpoints);
}

}  // namespace
}  // namespace varve::testing
