#include "engine/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/fake_executor.h"

namespace varve {
namespace {

using testing::fake_reply;
using testing::FakeExecutor;

std::unique_ptr<FakeExecutor> fake_model() {
  return std::make_unique<FakeExecutor>(
      Limits{.vocabulary = 100, .context = 50, .parallel = 2, .chunk_tokens = 16, .checkpoints = 2});
}

Tokens reply_of(EventStream stream) {
  Tokens tokens;
  for (Event event = stream.next(); !std::holds_alternative<Finished>(event); event = stream.next()) {
    if (const auto* failed = std::get_if<Failed>(&event)) throw Error(failed->message);
    if (const auto* sampled = std::get_if<Sampled>(&event)) tokens.push_back(sampled->token);
  }
  return tokens;
}

TEST(Engine, ServesManyThreadsUntilTheContextIsFull) {
  Engine engine(fake_model);
  std::vector<std::future<Tokens>> replies;
  for (int i = 1; i <= 8; ++i) {
    replies.push_back(
        std::async(std::launch::async, [&, i] { return reply_of(engine.submit({.prompt = Tokens(5 * i, i)})); }));
  }
  for (int i = 1; i <= 8; ++i) EXPECT_EQ(replies[i - 1].get(), fake_reply(Tokens(5 * i, i), 50 - 5 * i));
}

TEST(Engine, AClientThatDoesNotReadHoldsNobodyUp) {
  Engine engine(fake_model);
  EventStream first = engine.submit({.prompt = {1}});
  const EventStream second = engine.submit({.prompt = {2}});
  EXPECT_EQ(reply_of(engine.submit({.prompt = {3}})), fake_reply({3}, 49));
  EXPECT_EQ(reply_of(std::move(first)), fake_reply({1}, 49));
}

TEST(Engine, LoadsAndRunsOnOneThreadOfItsOwn) {
  std::thread::id loader;
  std::thread::id runner;
  Engine engine([&] {
    loader = std::this_thread::get_id();
    auto model = fake_model();
    model->before_pass = [&] { runner = std::this_thread::get_id(); };
    return model;
  });
  reply_of(engine.submit({.prompt = {1}}));
  EXPECT_EQ(loader, runner);
  EXPECT_NE(loader, std::this_thread::get_id());
}

TEST(Engine, ThrowsWhatLoadingThrows) {
  EXPECT_THROW(Engine([]() -> std::unique_ptr<Executor> { fail("no such file"); }), Error);
}

TEST(Engine, RefusesPromptsThatTheModelCannotTake) {
  Engine engine(fake_model);
  EXPECT_THROW(engine.submit({}), RequestError);
  EXPECT_THROW(engine.submit({.prompt = {100}}), RequestError);
  EXPECT_THROW(engine.submit({.prompt = {-1}}), RequestError);
  EXPECT_THROW(engine.submit({.prompt = {1}, .sampling = {.logit_bias = {{100, 1}}}}), RequestError);
  EXPECT_THROW(engine.submit({.prompt = Tokens(50, 1)}), ContextOverflow);
  EXPECT_EQ(reply_of(engine.submit({.prompt = Tokens(49, 1)})).size(), 1);
}

TEST(Engine, ListsItsRequestsAndRefusesThoseBeyondItsQueue) {
  Engine engine(
      [] {
        return std::make_unique<FakeExecutor>(
            Limits{.vocabulary = 100, .context = 1 << 22, .parallel = 1, .chunk_tokens = 16, .checkpoints = 1});
      },
      1);
  EventStream running = engine.submit({.prompt = {1, 2}, .id = 7});
  for (int event = 0; event < 3; ++event) running.next();
  std::optional<EventStream> waiting = engine.submit({.prompt = {2}, .id = 8});
  EXPECT_THROW(engine.submit({.prompt = {3}}), QueueFull);

  const Activity activity = engine.activity();
  ASSERT_EQ(activity.running.size(), 1);
  ASSERT_EQ(activity.waiting.size(), 1);
  EXPECT_EQ(activity.running[0].id, 7);
  EXPECT_EQ(activity.running[0].stage, RequestActivity::Stage::kWriting);
  EXPECT_EQ(activity.running[0].read_tokens, 2);
  EXPECT_EQ(activity.waiting[0].id, 8);

  waiting.reset();
  engine.forget_conversations();  // waits for a pass to end
  EXPECT_NO_THROW(engine.submit({.prompt = {3}}));
}

TEST(Engine, StoppingFailsUnfinishedAndLaterRequests) {
  Engine engine([] {
    return std::make_unique<FakeExecutor>(
        Limits{.vocabulary = 100, .context = 1 << 22, .parallel = 1, .chunk_tokens = 16, .checkpoints = 1});
  });
  EventStream running = engine.submit({.prompt = {1}});
  EventStream waiting = engine.submit({.prompt = {2}});
  running.next();
  engine.stop();
  EXPECT_THROW(reply_of(std::move(running)), Error);
  EXPECT_THROW(reply_of(std::move(waiting)), Error);
  EXPECT_THROW(reply_of(engine.submit({.prompt = {3}})), Error);
}

TEST(Engine, ADeviceFaultFailsEveryRequestAndIsReported) {
  std::atomic<bool> faulty = false;
  std::promise<std::string> reported;
  std::future<std::string> report = reported.get_future();
  const auto load = [&] {
    auto model = std::make_unique<FakeExecutor>(
        Limits{.vocabulary = 100, .context = 1 << 22, .parallel = 1, .chunk_tokens = 16, .checkpoints = 1});
    model->before_pass = [&faulty, fake = model.get()] {
      if (!faulty) return;
      fake->lasting_fault = "the card has failed";
      fail("a launch was refused");
    };
    return model;
  };
  const auto failure_of = [](EventStream stream) -> std::string {
    try {
      reply_of(std::move(stream));
      return "none";
    } catch (const Error& error) {
      return error.what();
    }
  };
  Engine engine(load, Engine::kMostWaiting, [&](const std::string& why) { reported.set_value(why); });
  EventStream running = engine.submit({.prompt = {1}});
  EventStream waiting = engine.submit({.prompt = {2}});
  running.next();
  faulty = true;

  EXPECT_EQ(report.get(), "the card has failed");
  EXPECT_EQ(failure_of(std::move(running)), "the card has failed");
  EXPECT_EQ(failure_of(std::move(waiting)), "the card has failed");
  EXPECT_EQ(failure_of(engine.submit({.prompt = {3}})), "the card has failed");
  engine.save_conversations();  // returns, though no thread is left to do it
  EXPECT_TRUE(engine.activity().running.empty());
}

}  // namespace
}  // namespace varve
