#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "engine/checkpoint_points.h"
#include "support/fake_executor.h"

namespace varve {
namespace {

using testing::fake_reply;
using testing::FakeExecutor;
using Passes = std::vector<std::vector<int>>;

Tokens run_of(TokenId first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens operator+(Tokens head, const Tokens& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

/// The events of one request so far.
struct Seen {
  int cached_tokens = -1;
  Tokens tokens;
  std::optional<Finished::Reason> finished;
  std::optional<std::string> failure;
};

Seen drain(EventStream& stream) {
  Seen seen;
  while (const std::optional<Event> event = stream.next(std::chrono::milliseconds(0))) {
    EXPECT_FALSE(seen.finished || seen.failure) << "an event came after the last";
    if (const auto* started = std::get_if<Started>(&*event)) seen.cached_tokens = started->cached_tokens;
    if (const auto* sampled = std::get_if<Sampled>(&*event)) seen.tokens.push_back(sampled->token);
    if (const auto* finished = std::get_if<Finished>(&*event)) seen.finished = finished->reason;
    if (const auto* failed = std::get_if<Failed>(&*event)) seen.failure = failed->message;
  }
  return seen;
}

constexpr Limits kLimits{
    .vocabulary = 100, .context = 100'000, .parallel = 3, .chunk_tokens = 64, .checkpoints = 2, .state_tokens = 1000};

class SchedulerTest : public ::testing::Test {
 protected:
  explicit SchedulerTest(const Limits& limits = kLimits) : model_(limits) {}

  EventStream add(Request request) {
    request.sampling.temperature = 0;
    auto events = std::make_shared<EventQueue>();
    scheduler_.add(Job(std::move(request), events));
    return EventStream(events);
  }

  void step(int count) {
    for (int i = 0; i < count; ++i) scheduler_.step();
  }

  void finish() {
    for (int i = 0; i < 10'000 && !scheduler_.idle(); ++i) scheduler_.step();
    ASSERT_TRUE(scheduler_.idle());
  }

  /// Runs a request by itself, checks its reply and returns its cached tokens.
  int ask(const Tokens& prompt, int landmark = 0) {
    EventStream stream = add({.prompt = prompt, .max_tokens = 5, .landmarks = {{landmark}}});
    finish();
    const Seen seen = drain(stream);
    EXPECT_EQ(seen.tokens, fake_reply(prompt, 5));
    return seen.cached_tokens;
  }

  FakeExecutor model_;
  Scheduler scheduler_{model_};
};

TEST_F(SchedulerTest, SplitsAPromptEvenlyAndStopsAtTheLimit) {
  EventStream stream = add({.prompt = run_of(0, 130), .max_tokens = 3});
  finish();
  const Seen seen = drain(stream);
  EXPECT_EQ(seen.tokens, fake_reply(run_of(0, 130), 3));
  EXPECT_EQ(seen.finished, Finished::Reason::kLength);
  EXPECT_EQ(model_.passes, (Passes{{44}, {43}, {43}, {1}, {1}}));
}

TEST_F(SchedulerTest, StopsAtAnEndToken) {
  model_.next_token = [](const Tokens& history) { return history.back() + 1; };
  EventStream stream = add({.prompt = {1}, .max_tokens = 50, .end_tokens = {9, 4}});
  finish();
  const Seen seen = drain(stream);
  EXPECT_EQ(seen.tokens, (Tokens{2, 3, 4}));
  EXPECT_EQ(seen.finished, Finished::Reason::kEndToken);
}

TEST_F(SchedulerTest, BatchesAsManyAsItMayAndQueuesTheRest) {
  std::vector<EventStream> streams;
  for (int i = 0; i < 4; ++i) streams.push_back(add({.prompt = run_of(i, 10 + i), .max_tokens = 3}));
  finish();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(drain(streams[i]).tokens, fake_reply(run_of(i, 10 + i), 3));
  EXPECT_EQ(model_.passes, (Passes{{10, 11, 12}, {1, 1, 1}, {1, 1, 1}, {13}, {1}, {1}}));
}

TEST_F(SchedulerTest, AReplyGoesOnWhileALongPromptIsReadInSmallerPieces) {
  EventStream reply = add({.prompt = {1}, .max_tokens = 200});
  step(2);
  model_.passes.clear();
  EventStream reader = add({.prompt = run_of(0, 64), .max_tokens = 1});
  step(Scheduler::kDecodePassesPerPiece + 2);

  Passes expected(Scheduler::kDecodePassesPerPiece + 2, {1});
  expected.front() = expected.back() = {16};
  EXPECT_EQ(model_.passes, expected);
  finish();
  EXPECT_EQ(drain(reply).tokens, fake_reply({1}, 200));
  EXPECT_EQ(drain(reader).tokens, fake_reply(run_of(0, 64), 1));
}

TEST_F(SchedulerTest, AShortRequestDoesNotWaitForALongPrompt) {
  EventStream long_one = add({.prompt = run_of(0, 6400), .max_tokens = 1});
  step(1);
  EventStream short_one = add({.prompt = {5, 6}, .max_tokens = 4});
  step(4);
  EXPECT_EQ(drain(short_one).finished, Finished::Reason::kLength);
  EXPECT_TRUE(drain(long_one).tokens.empty());
}

TEST_F(SchedulerTest, AStreamOfShortRequestsDoesNotStarveLongPrompts) {
  constexpr int kPieces = 10, kTokens = kPieces * kLimits.chunk_tokens;
  EventStream older = add({.prompt = run_of(0, kTokens), .max_tokens = 1});
  EventStream younger = add({.prompt = run_of(1, kTokens), .max_tokens = 1});
  int served = 0;
  for (int passes = 0; passes < 2 * kPieces * (Scheduler::kMostPassesOvertaken + 1); ++served) {
    EventStream side = add({.prompt = run_of(2 + served, 40), .max_tokens = 1});
    const int began = passes;
    for (; !drain(side).finished; ++passes) step(1);
    ASSERT_LE(passes - began, 2) << "a short request waits for one piece at most";
  }
  EXPECT_EQ(drain(older).tokens, fake_reply(run_of(0, kTokens), 1));
  EXPECT_EQ(drain(younger).tokens, fake_reply(run_of(1, kTokens), 1));
}

TEST_F(SchedulerTest, ARequestCancelledInItsPromptStopsAndItsRetryResumes) {
  {
    const EventStream abandoned = add({.prompt = run_of(0, 640), .max_tokens = 5});
    step(3);
  }
  finish();
  EXPECT_EQ(model_.passes.size(), 3);
  EXPECT_EQ(ask(run_of(0, 640)), 3 * 64);
}

TEST_F(SchedulerTest, CancellingLeavesTheOthersAlone) {
  EventStream kept = add({.prompt = {1}, .max_tokens = 10});
  {
    const EventStream running = add({.prompt = {2}, .max_tokens = 1000});
    step(2);
    const EventStream waiting = add({.prompt = {3, 4}, .max_tokens = 1000});
  }
  finish();
  EXPECT_EQ(drain(kept).tokens, fake_reply({1}, 10));
  EXPECT_EQ(model_.passes.size(), 10);
  EXPECT_EQ(model_.passes[2], std::vector{1});
}

TEST_F(SchedulerTest, ContinuesASequenceThatThePromptExtends) {
  const Tokens first = run_of(0, 50);
  EXPECT_EQ(ask(first), 0);
  model_.passes.clear();
  // The last token of the reply was never read.
  EXPECT_EQ(ask(first + fake_reply(first, 5) + run_of(7, 10)), 54);
  EXPECT_EQ(model_.passes.front(), std::vector{11});
}

TEST_F(SchedulerTest, ReusesNothingPastTheFirstDifferenceAndAlwaysReadsOneToken) {
  const Tokens first = run_of(0, 50);
  ask(first);
  EXPECT_EQ(ask(first + fake_reply(first, 4)), 0);
  EXPECT_EQ(ask(Tokens{9} + run_of(1, 49) + fake_reply(first, 5)), 0);
}

TEST_F(SchedulerTest, GoesBackToTheCheckpoint) {
  const Tokens history = run_of(0, 40);
  EXPECT_EQ(ask(history + Tokens{90, 91}, 40), 0);
  EXPECT_EQ(ask(history + Tokens{90, 91}, 40), 40);
  EXPECT_EQ(ask(history + run_of(50, 20) + Tokens{90, 91}, 60), 40);
  EXPECT_EQ(ask(history + run_of(50, 20) + Tokens{3}), 60);
  EXPECT_EQ(ask(run_of(0, 39) + Tokens{3, 4}), 0);
}

TEST_F(SchedulerTest, SideRequestsDoNotDisplaceALongConversationButDoNotPileUp) {
  const Tokens conversation = run_of(0, 1000);
  ask(conversation);
  for (int side = 1; side <= 10; ++side) ask(run_of(side, 10));
  EXPECT_EQ(model_.memory_used(), 1004 + 14);
  EXPECT_EQ(ask(conversation + fake_reply(conversation, 5)), 1004);
}

TEST_F(SchedulerTest, CheckpointsGiveWayWhenMemoryIsShort) {
  model_.memory = 150;
  ask(run_of(0, 100));
  ask(run_of(1, 100));
  EXPECT_EQ(model_.memory_used(), 104);
}

TEST_F(SchedulerTest, TheYoungestWaitsWhenMemoryRunsOutAndFailsOnlyIfItCannotFitAlone) {
  model_.memory = 100;
  EventStream older = add({.prompt = run_of(0, 30), .max_tokens = 40});
  EventStream younger = add({.prompt = run_of(1, 30), .max_tokens = 40});
  EventStream too_long = add({.prompt = run_of(2, 30), .max_tokens = 80});
  finish();
  EXPECT_EQ(drain(older).tokens, fake_reply(run_of(0, 30), 40));
  EXPECT_EQ(drain(younger).tokens, fake_reply(run_of(1, 30), 40));
  EXPECT_EQ(drain(too_long).failure, "out of memory");
}

TEST_F(SchedulerTest, DoesWithoutACheckpointThatMemoryDoesNotHold) {
  model_.memory = 70;
  EXPECT_EQ(ask(run_of(0, 60), 30), 0);
}

TEST_F(SchedulerTest, AShortRequestTakesThePlaceOfALongOneForAWhile) {
  model_.ram = 100'000;
  for (const int prompt_tokens : {5, 64'000}) {  // long replies, and then long prompts
    const int max_tokens = prompt_tokens == 5 ? 2000 : 1;
    std::vector<EventStream> streams;
    for (int i = 0; i < kLimits.parallel; ++i)
      streams.push_back(add({.prompt = run_of(i, prompt_tokens), .max_tokens = max_tokens}));
    step(Scheduler::kLeastTurnTokens);
    EventStream another_long_one = add({.prompt = {7}, .max_tokens = 2000});
    EventStream side = add({.prompt = {8}, .max_tokens = 4});
    step(4);
    EXPECT_EQ(drain(side).tokens, fake_reply({8}, 4));
    EXPECT_EQ(drain(another_long_one).cached_tokens, -1);
    finish();
    for (int i = 0; i < kLimits.parallel; ++i) {
      const Seen seen = drain(streams[i]);
      EXPECT_EQ(seen.cached_tokens, 0);
      EXPECT_EQ(seen.tokens, fake_reply(run_of(i, prompt_tokens), max_tokens));
    }
  }
}

TEST_F(SchedulerTest, EndsAReplyThatLoopsUnlessItsLengthWasAskedFor) {
  const auto length_of = [&](Request request, Finished::Reason reason) {
    request.prompt = {1};
    request.max_tokens = 5000;
    EventStream stream = add(std::move(request));
    finish();
    const Seen seen = drain(stream);
    EXPECT_EQ(seen.finished, reason);
    return seen.tokens.size();
  };
  for (const std::size_t period : {1, 7, LoopFinder::kLongestPassage}) {
    model_.next_token = [=](const Tokens& history) {
      return history.size() <= 100 ? 50 : history.size() % period == 0;
    };
    EXPECT_EQ(length_of({.end_tokens = {99}}, Finished::Reason::kLoop), 100 + LoopFinder::kLoopTokens) << period;
  }
  length_of({}, Finished::Reason::kLength);
  // Numbered lines that are otherwise the same.
  model_.next_token = [](const Tokens& history) { return history.size() % 100 == 0 ? history.size() / 100 : 98; };
  length_of({.end_tokens = {99}}, Finished::Reason::kLength);
}

TEST_F(SchedulerTest, AFaultFailsItsPassAndFreesItsState) {
  EventStream stream = add({.prompt = run_of(0, 200), .max_tokens = 5});
  step(1);
  model_.before_pass = [] { fail("the disk is too slow"); };
  finish();
  EXPECT_EQ(drain(stream).failure, "the disk is too slow");
  EXPECT_EQ(model_.memory_used(), 0);

  model_.before_pass = [] {};
  EXPECT_EQ(ask(run_of(0, 200)), 0);
}

TEST_F(SchedulerTest, BadLogitsFailOnlyTheirOwnRequest) {
  model_.next_token = [](const Tokens& history) { return history[0] == 1 ? FakeExecutor::kNoToken : 7; };
  EventStream bad = add({.prompt = {1}, .max_tokens = 2});
  EventStream good = add({.prompt = {2}, .max_tokens = 2});
  finish();
  EXPECT_TRUE(drain(bad).failure);
  EXPECT_EQ(drain(good).tokens, (Tokens{7, 7}));
}

TEST_F(SchedulerTest, ALongConversationDoesNotOutlastSideRequestsForEver) {
  ask(run_of(0, 1000));
  for (int side = 1; side <= 80; ++side) ask(run_of(side, 10));
  EXPECT_EQ(model_.memory_used(), 14 + 14);
}

TEST_F(SchedulerTest, AFailedRequestLeavesNoCheckpoint) {
  model_.next_token = [](const Tokens& /*history*/) { return FakeExecutor::kNoToken; };
  EventStream stream = add({.prompt = run_of(0, 50), .max_tokens = 5, .landmarks = {{40}}});
  finish();
  EXPECT_TRUE(drain(stream).failure);
  EXPECT_EQ(model_.snapshots(), 0);
}

/// With RAM to park in, and little room on the device for what is idle.
class PrefixCacheTest : public SchedulerTest {
 protected:
  static constexpr int kCheckpoints = 20;
  static constexpr std::size_t kIdleTokens = 100;

  PrefixCacheTest() : SchedulerTest(limits()) { model_.ram = 1'000'000; }

 private:
  static Limits limits() {
    Limits limits = kLimits;
    limits.checkpoints = kCheckpoints;
    limits.idle_bytes = kIdleTokens;
    return limits;
  }
};

TEST_F(PrefixCacheTest, OnlyTheLatestConversationStaysOnTheDevice) {
  const Tokens first = run_of(0, 500), second = run_of(1, 300);
  ask(first, 490);
  EXPECT_EQ(model_.memory_used(), 504);
  ask(second, 290);
  EXPECT_EQ(model_.memory_used(), 304);
  EXPECT_EQ(model_.ram_used(), 490 + 504 + 290);
  EXPECT_EQ(ask(first + fake_reply(first, 5)), 504);
  EXPECT_EQ(ask(run_of(1, 295) + Tokens{0}), 290);
}

TEST_F(PrefixCacheTest, ParksBesideAReplyButNotBeforeItsFirstToken) {
  ask(run_of(0, 500));
  EventStream reply = add({.prompt = run_of(1, 100), .max_tokens = 50});
  step(1);
  EXPECT_EQ(model_.ram_used(), 0);
  step(1 + Scheduler::kPassesBetweenParking);
  EXPECT_EQ(model_.ram_used(), 504);
  EXPECT_FALSE(drain(reply).finished);
}

TEST(Parking, StartsGentlyAndSpeedsUpWhileAReplyGoesOn) {
  constexpr std::size_t kMib = std::size_t{1} << 20;
  struct Crowded : FakeExecutor {
    using FakeExecutor::FakeExecutor;
    Parked park(std::size_t most_bytes) override {
      const std::size_t bytes = std::min(most_bytes, idle_bytes);
      if (bytes > 0) pieces.push_back(bytes / kMib);
      idle_bytes -= bytes;
      return {.freed_bytes = bytes};
    }
    std::size_t idle_bytes = 0;
    std::vector<std::size_t> pieces;
  } model(kLimits);
  Scheduler scheduler(model);
  const auto events = std::make_shared<EventQueue>();
  scheduler.add(Job({.prompt = run_of(0, 5), .max_tokens = 200}, events));
  for (int conversation = 0; conversation < 2; ++conversation) {
    model.idle_bytes = 7000 * kMib;
    model.pieces.clear();
    for (int pass = 0; pass < 80; ++pass) scheduler.step();
    ASSERT_EQ(model.idle_bytes, 0U);
    EXPECT_EQ(model.pieces.front(), 32U);
    EXPECT_EQ(std::ranges::max(model.pieces), 128U);
  }
}

TEST_F(PrefixCacheTest, ParksRatherThanEvictsWhenTheDeviceIsShort) {
  model_.memory = 120;
  const Tokens first = run_of(0, 100);
  ask(first);
  ask(run_of(1, 60));
  EXPECT_EQ(ask(first + fake_reply(first, 5)), 104);
}

TEST_F(PrefixCacheTest, KeepsOnTheDeviceOnlySoMuchOfWhatRamCannotHold) {
  model_.ram = 0;
  const Tokens small = run_of(0, 90), large = run_of(1, 200);
  ask(small);
  ask(run_of(2, 1));
  EXPECT_EQ(ask(small + fake_reply(small, 5)), 94);
  ask(large);
  ask(run_of(2, 1));
  EXPECT_EQ(ask(large + fake_reply(large, 5)), 0);
}

TEST_F(PrefixCacheTest, LearnsWherePromptsPart) {
  const Tokens system = run_of(0, 200);
  EXPECT_EQ(ask(system + run_of(1, 30)), 0);
  EXPECT_EQ(ask(system + run_of(2, 30)), 0);
  EXPECT_EQ(ask(system + run_of(3, 30)), 200);

  const auto before = model_.snapshots();
  EXPECT_EQ(ask(system + run_of(3, 5) + run_of(50, 25)), 200);
  EXPECT_EQ(model_.snapshots(), before + 1) << "five tokens are not worth a state";
}

TEST_F(PrefixCacheTest, LeavesCheckpointsInsideLongTextWithoutCuttingIt) {
  constexpr int kLength = 640 * 64;
  const Tokens text = run_of(0, kLength);
  ask(text);
  EXPECT_EQ(model_.passes.size(), 640 + 4);
  EXPECT_LT(model_.snapshots(), kLength / kCheckpointInterval * 3 / 4);
  for (const int edit : {kLength - 10, kLength - 5000, kLength / 2}) {
    const int read_again = edit - ask(run_of(0, edit) + Tokens{0, 0});
    EXPECT_LE(read_again, std::max(kCheckpointInterval, (kLength - edit) / 2)) << edit;
  }
}

// A reply depends on every token before it, so a wrong prefix would show.
TEST_F(PrefixCacheTest, BranchingConversationsStayRightAndWithinTheBudgets) {
  model_.ram = 1500;
  std::mt19937 random(7);
  const auto below = [&](std::size_t bound) { return static_cast<int>(random() % bound); };
  std::vector<Tokens> texts(5, Tokens{1});
  int cached_tokens = 0;
  for (int turn = 0; turn < 300; ++turn) {
    std::vector<std::pair<Tokens, EventStream>> asked;
    for (int left = 1 + below(3); left > 0; --left) {
      Tokens prompt = texts[below(texts.size())];
      if (below(3) == 0 || prompt.size() > 400) prompt.resize(below(prompt.size()));
      for (int added = 1 + below(40); added > 0; --added) prompt.push_back(below(2));
      asked.emplace_back(prompt, add({.prompt = prompt, .max_tokens = 4, .landmarks = {{below(prompt.size() + 1)}}}));
    }
    if (below(5) == 0) {
      step(1);
      asked.pop_back();  // hangs up
    }
    while (!scheduler_.idle()) {
      step(1);
      ASSERT_LE(model_.snapshots(), kCheckpoints);
    }
    for (auto& [prompt, stream] : asked) {
      const Seen seen = drain(stream);
      ASSERT_EQ(seen.tokens, fake_reply(prompt, 4)) << "turn " << turn;
      cached_tokens += seen.cached_tokens;
      texts[below(texts.size())] = prompt + seen.tokens;
    }
    ask({9});
    ASSERT_LE(model_.memory_used(), kIdleTokens + 5);
  }
  EXPECT_GT(cached_tokens, 10'000);
}

class ShrinkingChunks : public SchedulerTest {
 protected:
  ShrinkingChunks()
      : SchedulerTest({.vocabulary = 100,
                       .context = 1000,
                       .parallel = 1,
                       .chunk_tokens = 128,
                       .checkpoints = 2,
                       .chunk_steps = {{200, 300}}}) {}
};

TEST_F(ShrinkingChunks, LeaveTheContextItsRoom) {
  EventStream stream = add({.prompt = run_of(0, 384), .max_tokens = 1});
  finish();
  EXPECT_EQ(model_.passes, (Passes{{128}, {64}, {64}, {32}, {32}, {32}, {32}}));
}

/// With the sizes of a card that experts are streamed to.
class AgentTest : public SchedulerTest {
 protected:
  explicit AgentTest(int checkpoints = 12)
      : SchedulerTest({.vocabulary = 100,
                       .context = 262'144,
                       .parallel = 4,
                       .chunk_tokens = 16'384,
                       .checkpoints = checkpoints,
                       .state_tokens = 4500,
                       .idle_bytes = 0,
                       .narrow_prompt_tokens = 64}) {
    model_.ram = 10'000'000;
  }

  /// Adds `tokens` and a reply to `conversation`. Returns how many of its earlier tokens were read again.
  int take_turn(Tokens& conversation, int tokens, std::vector<Landmark> landmarks = {}) {
    const int before = static_cast<int>(conversation.size());
    conversation = conversation + run_of(before + 1'000'000 * ++turns_, tokens);
    landmarks.push_back({before + tokens - 2});
    model_.passes.clear();
    EventStream stream = add({.prompt = conversation, .max_tokens = 3, .landmarks = std::move(landmarks)});
    Seen seen;
    for (int steps = 0; !seen.finished && steps < 100; ++steps) {
      step(1);
      const Seen more = drain(stream);
      seen = {std::max(seen.cached_tokens, more.cached_tokens), seen.tokens + more.tokens, more.finished};
    }
    EXPECT_EQ(seen.tokens, fake_reply(conversation, 3));
    conversation = conversation + seen.tokens;
    return before - seen.cached_tokens;
  }

  std::ptrdiff_t wide_passes() const {
    return std::ranges::count_if(model_.passes, [](const std::vector<int>& runs) {
      return std::reduce(runs.begin(), runs.end()) > kNarrowRows;
    });
  }

  int turns_ = 0;
};

class RoomyAgentTest : public AgentTest {
 protected:
  RoomyAgentTest() : AgentTest(100) {}
};

TEST_F(RoomyAgentTest, AFollowUpTakesOneWidePassWhateverCheckpointsItGets) {
  Tokens conversation;
  take_turn(conversation, 20'000);
  for (const bool beside_a_reply : {false, true}) {
    std::optional<EventStream> reply;
    if (beside_a_reply) reply.emplace(add({.prompt = {1}, .max_tokens = 10'000}));
    step(2);
    for (const int tokens : {300, 2000, 6000}) {
      const int middle = static_cast<int>(conversation.size()) + tokens / 2;
      take_turn(conversation, tokens, {{middle}});
      EXPECT_EQ(wide_passes(), 1);
      EXPECT_EQ(model_.passes.size(), 3);
      for (const int kept : {middle, static_cast<int>(conversation.size()) - 5}) {
        Tokens edited(conversation.begin(), conversation.begin() + kept);
        EXPECT_EQ(take_turn(edited, 3), 0);
      }
    }
  }
}

TEST_F(AgentTest, SubAgentsThatStartTogetherReadWhatTheyShareOnce) {
  const auto prompt_of = [](int agent) { return run_of(0, 20'000) + run_of(agent, 100); };
  std::vector<EventStream> streams;
  for (int agent = 0; agent < 4; ++agent) streams.push_back(add({.prompt = prompt_of(agent), .max_tokens = 3}));
  finish();
  for (int agent = 0; agent < 4; ++agent) {
    const Seen seen = drain(streams[agent]);
    EXPECT_EQ(seen.cached_tokens, agent == 0 ? 0 : 20'000);
    EXPECT_EQ(seen.tokens, fake_reply(prompt_of(agent), 3));
  }
}

TEST_F(AgentTest, AFewWordsTakeNoWidePass) {
  Tokens conversation;
  take_turn(conversation, 500);
  take_turn(conversation, 40);
  EXPECT_EQ(model_.passes, (Passes{{16}, {16}, {7}, {2}, {1}, {1}}));
}

TEST_F(AgentTest, TitlesAndSafetyChecksEvictNeitherTheConversationNorEachOther) {
  Tokens conversation, rules = run_of(77, 8000);
  take_turn(conversation, 20'000, {{3000}});
  for (int turn = 0; turn < 30; ++turn) {
    for (int title = 0; title < 10; ++title) ask(run_of(100 * turn + title + 1, 200), 198);
    EXPECT_EQ(take_turn(conversation, 500), 1) << turn;
    EXPECT_EQ(ask(rules + run_of(turn, 100), 8000), turn == 0 ? 0 : 8000) << turn;
  }
}

TEST_F(AgentTest, ATaskThatIsRewrittenIsReadFromItsFirstReply) {
  Tokens conversation;
  take_turn(conversation, 8030, {{8000}});
  for (int round = 0; round < 40; ++round) take_turn(conversation, 60, {{8000}, {8028}});
  conversation.resize(8028);
  EXPECT_EQ(take_turn(conversation, 2000), 0);
}

TEST_F(AgentTest, GrowingConversationsAreAllAnsweredWithinTheBudgetsThoughOneCannotBeKept) {
  model_.ram = 20'000;
  model_.memory = 40'000;
  std::vector<Tokens> conversations = {{1}, {2}, {3}, {4}, run_of(5, 25'000)};
  for (int turn = 0; turn < 200; ++turn) {
    take_turn(conversations[turn % 5], 80);
    ASSERT_LE(model_.snapshots(), 12);
  }
}

}  // namespace
}  // namespace varve
