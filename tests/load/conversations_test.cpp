#include <gtest/gtest.h>

#include <numeric>

#include "engine/engine.h"
#include "engine/model_executor.h"
#include "engine/scheduler.h"
#include "gpu/emulator/emulator.h"
#include "gpu/gpu_device.h"
#include "support/files.h"

namespace varve {
namespace {

struct Reply {
  int cached_tokens = 0;
  Tokens tokens;
  std::vector<float> logprobs;
};

ModelFile tiny_model() { return ModelFile::open(testing::fixture("tiny-qwen35moe/tiny-qwen35moe-F16.gguf")); }

Engine::Loader on_an_emulated_card() {
  return [] {
    return load_executor(tiny_model(), {}, {},
                         [](cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator({})); });
  };
}

Reply ask(Engine& engine, const Tokens& prompt, int landmark = 0) {
  EventStream stream = engine.submit({.prompt = prompt,
                                      .max_tokens = 2,
                                      .sampling = {.temperature = 0},
                                      .top_logprobs = 0,
                                      .landmarks = {{landmark}}});
  Reply reply;
  for (Event event = stream.next(); !std::holds_alternative<Finished>(event); event = stream.next()) {
    if (const auto* failed = std::get_if<Failed>(&event)) throw Error(failed->message);
    if (const auto* started = std::get_if<Started>(&event)) reply.cached_tokens = started->cached_tokens;
    if (const auto* sampled = std::get_if<Sampled>(&event)) {
      reply.tokens.push_back(sampled->token);
      reply.logprobs.push_back(sampled->logprob);
    }
  }
  return reply;
}

TEST(Conversations, GoOnFromRamAsIfReadAfresh) {
  Tokens first(9);
  std::iota(first.begin(), first.end(), 10);
  Engine engine(on_an_emulated_card());
  Tokens continued = first, edited = first;
  continued.insert(continued.end(), {ask(engine, first, 7).tokens.front(), 30, 31});
  edited.back() = 40;

  for (const auto& [prompt, cached_tokens] : {std::pair(continued, 10), std::pair(edited, 7)}) {
    ask(engine, {1, 2});  // sends the others to RAM
    const Reply warm = ask(engine, prompt);
    Engine fresh(on_an_emulated_card());
    const Reply cold = ask(fresh, prompt);
    EXPECT_EQ(warm.cached_tokens, cached_tokens);
    ASSERT_EQ(warm.tokens, cold.tokens);
    for (std::size_t i = 0; i < cold.logprobs.size(); ++i) EXPECT_NEAR(warm.logprobs[i], cold.logprobs[i], 0.01);
  }
}

TEST(Conversations, GoOnExactlyAsWellWithTheirKvInRam) {
  const auto second_turn = [](int kv_in_ram_after) {
    Engine engine([=] {
      return load_executor(ModelFile::open(testing::fixture("tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf")),
                           {.context = 256, .kv_in_ram_after = kv_in_ram_after, .draft = {FileChoice::Kind::kNone}}, {},
                           [](cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator({})); });
    });
    Tokens prompt(145);
    std::iota(prompt.begin(), prompt.end(), 10);
    ask(engine, prompt, 101);
    prompt.resize(101);
    prompt.resize(121, 7);
    return ask(engine, prompt);
  };
  const Reply in_ram = second_turn(100);
  EXPECT_EQ(in_ram.cached_tokens, 101);
  EXPECT_EQ(in_ram.logprobs, second_turn(256).logprobs);
}

TEST(Conversations, GoOnTwoCardsAsOnOne) {
  const auto second_turn = [](const std::vector<int>& cards) {
    Engine engine([=] {
      return load_executor(tiny_model(),
                           {.device = {DeviceChoice::Kind::kGpu, cards}, .chunk_rows = cards.size() == 1 ? 64 : 24}, {},
                           [](cpu::WorkerPool& /*pool*/) { return gpu::make_device(gpu::open_emulator({})); });
    });
    Tokens prompt(60);
    std::iota(prompt.begin(), prompt.end(), 10);
    ask(engine, prompt, 45);
    ask(engine, {1, 2});  // sends it to RAM
    prompt.resize(45);
    prompt.resize(48, 7);
    return ask(engine, prompt);
  };
  const Reply on_two = second_turn({0, 1}), on_one = second_turn({0});
  EXPECT_EQ(on_two.cached_tokens, 45);
  ASSERT_EQ(on_two.tokens, on_one.tokens);
  for (std::size_t i = 0; i < on_one.logprobs.size(); ++i) EXPECT_NEAR(on_two.logprobs[i], on_one.logprobs[i], 0.01);
}

TEST(Conversations, FourThatAreDraftedTogetherGoAsEachDoesAloneWithoutDrafts) {
  LoadOptions options;
  options.device = {DeviceChoice::Kind::kCpu};
  const std::unique_ptr<Executor> executor = load_executor(tiny_model(), options);
  options.draft.kind = FileChoice::Kind::kNone;
  Engine plain([&] { return load_executor(tiny_model(), options); });

  // By this clock a pass takes as long with guesses as without. The bias makes some of the lookup's right.
  double now = 0;
  Scheduler scheduler(*executor, [&] { return now += 1; });
  const auto request_for = [](int topic) {
    Request request{.prompt = Tokens(30 + topic), .max_tokens = 60 + topic, .top_logprobs = 0, .landmarks = {{20}}};
    std::iota(request.prompt.begin(), request.prompt.end(), 40 * topic);
    request.sampling = {.logit_bias = {{topic, 100}, {7, 100}, {8, 100}}, .temperature = 0};
    return request;
  };
  std::vector<EventStream> streams;
  for (int topic = 0; topic < 4; ++topic) {
    const auto events = std::make_shared<EventQueue>();
    scheduler.add(Job(request_for(topic), events));
    streams.emplace_back(events);
  }
  while (!scheduler.idle()) scheduler.step();

  int rewound = 0;  // replies
  for (int topic = 0; topic < 4; ++topic) {
    EventStream alone = plain.submit(request_for(topic));
    alone.next();
    streams[topic].next();
    Sampled got{};
    for (int index = 0; index < 60 + topic; ++index) {
      got = std::get<Sampled>(streams[topic].next());
      const auto expected = std::get<Sampled>(alone.next());
      ASSERT_EQ(got.token, expected.token) << topic << ", token " << index;
      EXPECT_NEAR(got.logprob, expected.logprob, 0.01);
    }
    EXPECT_GT(got.drafts.accepted, 0);
    rewound += got.drafts.drafted > got.drafts.accepted ? 1 : 0;
  }
  EXPECT_GT(rewound, 1);
}

// The first length has no part of pages alone; in the second, the draft layer's pages only just fill one.
TEST(Conversations, GoOnFromDiskExactlyAsFromMemory) {
  for (const int length : {1002, kPartTokens + kNarrowRows - 1, 2 * kPartTokens + 101}) {
    const testing::TemporaryFolder folder;
    const auto loader = [&](LoadOptions options) -> Engine::Loader {
      options.device = {DeviceChoice::Kind::kCpu};
      options.conversations_folder = folder.path().string();
      return [=] { return load_executor(tiny_model(), options); };
    };
    Tokens prompt(length);
    for (int i = 0; i < length; ++i) prompt[i] = i * i % 97;
    Tokens next = prompt;
    {
      Engine before(loader({}));
      next.insert(next.end(), {ask(before, prompt).tokens.front(), 30, 31});
    }
    Engine unsaved(loader({.disk_cache_gib = 0}));
    EXPECT_EQ(ask(unsaved, prompt).cached_tokens, 0);
    const Reply expected = ask(unsaved, next);

    Engine after(loader({}));
    const Reply got = ask(after, next);
    EXPECT_EQ(got.cached_tokens, length + 1);
    EXPECT_EQ(got.tokens, expected.tokens);
    EXPECT_EQ(got.logprobs, expected.logprobs);

    if (length > kPartTokens) continue;
    Engine other(loader({.shortcuts = {.int8_dense = true}}));
    EXPECT_EQ(ask(other, next).cached_tokens, 0);
  }
}

}  // namespace
}  // namespace varve
