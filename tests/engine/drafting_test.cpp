#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/rehearsal.h"
#include "engine/scheduler.h"
#include "support/fake_executor.h"

namespace varve {
namespace {

using testing::fake_reply;
using testing::FakeExecutor;

TEST(PromptLookup, GuessesWhatFollowedTheLongerMatch) {
  const Tokens text = {1, 2, 3, 4, 5, 6, 7, 8, 20, 21, 6, 7, 8, 30, 31, 1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(PromptLookup(std::span(text).first(10)).guess(text, 2), Tokens{});
  const PromptLookup lookup(text);
  EXPECT_EQ(lookup.match_length(), 8);
  EXPECT_EQ(lookup.guess(text, 3), (Tokens{20, 21, 6}));
}

TEST(PromptLookup, FindsAMatchFarFromTheEnd) {
  Tokens text(500);
  std::iota(text.begin(), text.end(), 0);
  text.insert(text.end(), {0, 1, 2});
  EXPECT_EQ(PromptLookup(text).guess(text, 2), (Tokens{3, 4}));
}

TEST(PromptLookup, GoesOnPastTheEndOfALoop) {
  const Tokens text = {9, 1, 2, 1, 2, 1};
  EXPECT_EQ(PromptLookup(text).guess(text, 5), (Tokens{2, 1, 2, 1, 2}));
}

TEST(PassCosts, DoNotWriteOffAWidthThatFirstMetAColdCache) {
  PassCosts costs;
  for (const double milliseconds : {50.0, 36.0}) costs.note(16, milliseconds / 1000);
  for (int pass = 0; pass < 20; ++pass) costs.note(12, 0.016);
  EXPECT_LT(costs.seconds(16) / 16, costs.seconds(12) / 12);
}

TEST(PassCosts, DoNotWriteOffAWidthThatHasRunOnlyAfterAPrompt) {
  PassCosts costs;
  for (int pass = 0; pass < 50; ++pass) costs.note(4, 8);
  costs.expect_drift();
  for (const double milliseconds : {50, 40, 36, 32, 30}) costs.note(16, milliseconds);
  for (int pass = 0; pass < 20; ++pass) costs.note(12, 16);
  EXPECT_LT(costs.seconds(16) / 16, costs.seconds(12) / 12);
}

TEST(PassCosts, BlameNoWidthForTheColdCacheAfterAPrompt) {
  PassCosts costs;
  const auto run = [&](int rows, double coldness) { costs.note(rows, (4 + rows) * coldness); };
  for (int i = 0; i < 40; ++i) run(i % 2 == 0 ? 12 : 16, 1);
  for (int i = 0; i < 100; ++i) run(4, 1);
  costs.expect_drift();
  for (const double coldness : {2.5, 2.0, 1.8}) run(16, coldness);
  for (int i = 0; i < 8; ++i) run(12, 1.2);
  EXPECT_NEAR(costs.seconds(16) / costs.seconds(12), 20.0 / 16, 0.05);
}

TEST(PassCosts, FollowADriftThatOnlyOneWidthSees) {
  PassCosts costs;
  costs.note(4, 1000);  // a recording
  for (int i = 0; i < 100; ++i) {
    costs.note(1, 1);
    costs.note(4, 2);
  }
  EXPECT_NEAR(costs.seconds(4), 2, 0.05);
  for (int i = 0; i < 100; ++i) costs.note(1, 3);
  EXPECT_NEAR(costs.seconds(1), 3, 0.05);
  EXPECT_NEAR(costs.seconds(4), 6, 1);
}

/// A fake model whose work moves a fake clock. A pass of one row takes 1.
class Drafted : public ::testing::Test {
 protected:
  explicit Drafted(Drafting drafting = Drafting::kLayer) : model_(limits_with(drafting)) {}

  struct Reply {
    Tokens tokens;
    DraftCounts drafts;
    int cached_tokens = 0;
    double seconds_per_token = 0;
  };

  /// Right for about `percent` of histories.
  void guess_right(unsigned percent) {
    model_.guess = [this, percent](const Tokens& history) {
      now_ += step_seconds_;
      ++steps_;
      const bool right = token_uniform(1, static_cast<int>(history.size())) * 100 < percent;
      return right ? model_.next_token(history) : 95;
    };
  }

  Reply ask(Request request) {
    const auto events = std::make_shared<EventQueue>();
    const double began = now();
    steps_ = 0;
    scheduler_.add(Job(std::move(request), events));
    while (!scheduler_.idle()) scheduler_.step();
    Reply reply;
    while (const std::optional<Event> event = events->pop({})) {
      EXPECT_FALSE(std::holds_alternative<Failed>(*event));
      if (const auto* started = std::get_if<Started>(&*event)) reply.cached_tokens = started->cached_tokens;
      if (const auto* sampled = std::get_if<Sampled>(&*event)) {
        reply.tokens.push_back(sampled->token);
        reply.drafts = sampled->drafts;
      }
    }
    reply.seconds_per_token = (now() - began) / static_cast<double>(reply.tokens.size());
    return reply;
  }

  Reply write(int count) {
    const Tokens prompt = {++prompts_, 2, 3};
    Reply reply = ask({.prompt = prompt, .max_tokens = count, .sampling = {.temperature = 0}});
    EXPECT_EQ(reply.tokens, fake_reply(prompt, count));
    return reply;
  }

  double now() {
    for (const std::vector<int>& runs : std::exchange(model_.passes, {})) {
      now_ += 1 + row_seconds_ * (std::accumulate(runs.begin(), runs.end(), 0) - 1);
    }
    return now_;
  }

  static constexpr Limits kLimits{
      .vocabulary = 100, .context = 10'000, .parallel = 4, .chunk_tokens = 512, .checkpoints = 2};
  static Limits limits_with(Drafting drafting) {
    Limits limits = kLimits;
    limits.drafting = drafting;
    return limits;
  }

  double row_seconds_ = 0.3;
  double step_seconds_ = 0.1;
  double now_ = 0;
  int steps_ = 0;
  TokenId prompts_ = 0;
  FakeExecutor model_;
  Scheduler scheduler_{model_, [this] { return now(); }};
};

TEST_F(Drafted, ComesNearTheBestFixedWidth) {
  for (const unsigned percent : {100, 80, 50}) {
    double best = 1;
    double tokens = 1;
    double all_right = 1;
    for (int guesses = 1; guesses < kNarrowRows; ++guesses) {
      tokens += all_right *= percent / 100.0;
      best = std::min(best, (1 + guesses * (row_seconds_ + step_seconds_)) / tokens);
    }
    guess_right(percent);
    write(600);  // to learn
    EXPECT_LT(write(1000).seconds_per_token, 1.08 * best) << percent << "% right";
  }
}

TEST_F(Drafted, TurnsDownALayerThatIsWrongAndTakesItBack) {
  guess_right(0);
  write(300);
  EXPECT_LT(write(600).seconds_per_token, 1.04);
  EXPECT_GT(steps_, 0);
  guess_right(90);
  write(300);
  EXPECT_LT(write(600).seconds_per_token, 0.7);
}

TEST_F(Drafted, TurnsDownRowsThatCostTooMuchAndTakesThemBack) {
  guess_right(90);
  row_seconds_ = 1.2;
  write(600);
  EXPECT_LT(write(600).seconds_per_token, 1.04);
  row_seconds_ = 0.1;
  write(1000);
  EXPECT_LT(write(600).seconds_per_token, 0.6);
}

TEST_F(Drafted, CopiesInWideWindowsWithoutTheLayer) {
  constexpr int kPassage = 300;
  guess_right(0);
  row_seconds_ = 0.05;
  const Tokens passage = fake_reply({1}, kPassage);
  model_.next_token = [](const Tokens& history) { return history[history.size() - kPassage]; };
  const Reply reply = ask({.prompt = passage, .max_tokens = kPassage, .sampling = {.temperature = 0}});
  EXPECT_EQ(reply.tokens, passage);
  EXPECT_LT(reply.drafts.rounds, kPassage / 10);
  EXPECT_EQ(reply.drafts.rounds + reply.drafts.accepted, kPassage - 1);
}

TEST_F(Drafted, DraftsNewTextAtItsOwnPaceAfterCopying) {
  constexpr int kPassage = 1500;
  guess_right(80);
  row_seconds_ = 0.15;
  write(600);
  const double usual = write(40).seconds_per_token;
  const auto next_token =
      std::exchange(model_.next_token, [](const Tokens& history) { return history[history.size() - kPassage]; });
  ask({.prompt = fake_reply({1}, kPassage), .max_tokens = kPassage, .sampling = {.temperature = 0}});
  model_.next_token = next_token;
  EXPECT_LT(write(40).seconds_per_token, 1.08 * usual);
}

TEST_F(Drafted, StopsAtAnEndTokenOrALimitInsideAWindow) {
  guess_right(100);
  write(200);
  for (int count = 1; count < 20; ++count) {
    write(count);
    Tokens prompt = {50, count};
    Tokens expected = fake_reply(prompt, count);
    const TokenId end = expected.back();
    expected.erase(std::ranges::find(expected, end) + 1, expected.end());
    EXPECT_EQ(ask({.prompt = prompt, .max_tokens = 40, .end_tokens = {end}, .sampling = {.temperature = 0}}).tokens,
              expected);

    // What was guessed past the end has left no trace in the sequence that is kept.
    prompt.insert(prompt.end(), expected.begin(), expected.end());
    const Reply next = ask({.prompt = prompt, .max_tokens = 3, .sampling = {.temperature = 0}});
    EXPECT_EQ(next.cached_tokens, prompt.size() - 1);
    EXPECT_EQ(next.tokens, fake_reply(prompt, 3));
  }
}

TEST_F(Drafted, SamplesAsPlainDecodingDoesWithEachPenalty) {
  // The text goes round a short loop, unless a penalty or a draw takes it off.
  model_.next_token = model_.guess = [](const Tokens& history) { return (history.back() + 1) % 7; };
  const DryPenalty dry{.multiplier = 2, .base = 1.5F, .allowed_length = 3};
  for (Sampling sampling :
       {Sampling{.logit_bias = {{40, 45}, {3, -6}}}, Sampling{.repetition_penalty = 2, .frequency_penalty = 2},
        Sampling{.logit_bias = {{40, 49}}, .presence_penalty = 2}, Sampling{.frequency_penalty = 4},
        Sampling{.dry = dry}}) {
    for (const float temperature : {0.0F, 7.0F}) {
      sampling.temperature = temperature;
      sampling.seed = 5;
      Tokens text = {4, 5, 6};
      const Reply reply = ask({.prompt = text, .max_tokens = 200, .sampling = sampling});
      EXPECT_GT(reply.drafts.accepted, 0);
      EXPECT_GT(reply.drafts.drafted, reply.drafts.accepted);

      Sampler sampler(sampling, text);
      for (const TokenId token : reply.tokens) {
        std::vector<float> logits(kLimits.vocabulary);
        logits[model_.next_token(text)] = 50;
        ASSERT_EQ(token, cpu::choose(logits, sampler.rows().front()).token);
        text.push_back(token);
        sampler.push(token);
      }
    }
  }
}

TEST_F(Drafted, SharesItsPassesAmongSeveralReplies) {
  row_seconds_ = 0.1;
  step_seconds_ = 0.01;
  guess_right(80);
  constexpr int kTokens = 600;
  std::vector<std::shared_ptr<EventQueue>> queues;
  for (TokenId topic = 0; topic < 4; ++topic) {
    scheduler_.add(
        Job({.prompt = Tokens(1 + topic, topic), .max_tokens = kTokens + 7 * topic, .sampling = {.temperature = 0}},
            queues.emplace_back(std::make_shared<EventQueue>())));
  }
  while (!scheduler_.idle()) scheduler_.step();
  EXPECT_LT(now(), 0.8 * kTokens * (1 + 3 * row_seconds_)) << "that is without drafts";
  for (TokenId topic = 0; topic < 4; ++topic) {
    Reply reply;
    while (const std::optional<Event> event = queues[topic]->pop({})) {
      if (const auto* sampled = std::get_if<Sampled>(&*event)) {
        reply.tokens.push_back(sampled->token);
        reply.drafts = sampled->drafts;
      }
    }
    EXPECT_EQ(reply.tokens, fake_reply(Tokens(1 + topic, topic), kTokens + 7 * topic));
    EXPECT_GT(reply.drafts.accepted, kTokens / 2);
  }
}

TEST_F(Drafted, MeetsNoShapeOfWindowThatWasNotRehearsed) {
  const auto shapes = [&] {
    std::set<std::pair<std::size_t, int>> all;
    for (const std::vector<int>& runs : model_.passes) all.emplace(runs.size(), std::reduce(runs.begin(), runs.end()));
    return all;
  };
  rehearse_rounds(model_);
  const auto rehearsed = shapes();
  EXPECT_EQ(model_.memory_used(), 0U);

  guess_right(90);
  Scheduler scheduler(model_, [passes = 0]() mutable { return ++passes; });
  const auto events = std::make_shared<EventQueue>();
  for (TokenId i = 1; i <= kLimits.parallel; ++i) {
    scheduler.add(Job({.prompt = {i}, .max_tokens = 100 * i, .sampling = {.temperature = 0}}, events));
  }
  while (!scheduler.idle()) scheduler.step();
  EXPECT_EQ(shapes(), rehearsed);
}

/// All of a block's guesses cost as much as its first.
class DraftedInBlocks : public Drafted {
 protected:
  DraftedInBlocks() : Drafted(Drafting::kBlock) { step_seconds_ = 0; }

  /// A round's first guess is the only one that follows a pass.
  void guess_blocks_right(unsigned percent) {
    guess_right(percent);
    model_.before_pass = [this] { in_block_ = false; };
    model_.guess = [this, guess = model_.guess](const Tokens& history) {
      if (!std::exchange(in_block_, true)) {
        now_ += block_seconds_;
        ++blocks_;
      }
      return guess(history);
    };
  }

  double block_seconds_ = 0.8;
  int blocks_ = 0;
  bool in_block_ = false;
};

TEST_F(DraftedInBlocks, ComesNearTheBestFixedWidthOfUpToSeven) {
  row_seconds_ = 0.1;
  for (const unsigned percent : {100, 80}) {
    double best = 1, tokens = 1, all_right = 1;
    for (int guesses = 1; guesses <= 7; ++guesses) {
      tokens += all_right *= percent / 100.0;
      best = std::min(best, (1 + block_seconds_ + guesses * row_seconds_) / tokens);
    }
    guess_blocks_right(percent);
    write(600);
    blocks_ = 0;
    EXPECT_LT(write(1000).seconds_per_token, 1.08 * best) << percent << "% right";
    EXPECT_NEAR(steps_, 7 * blocks_, 7) << "a block is taken whole, but at the end of a reply";
  }
}

TEST_F(DraftedInBlocks, TurnsDownABlockThatCostsTooMuchAndTakesItBack) {
  guess_blocks_right(50);
  write(600);
  EXPECT_LT(write(600).seconds_per_token, 1.06);
  guess_blocks_right(95);
  write(1000);
  EXPECT_LT(write(600).seconds_per_token, 0.7);
}

TEST(DraftPolicy, GivesRowsToTheLikeliestGuesses) {
  DraftPolicy policy(3);
  for (int round = 0; round < 20; ++round) {
    for (const int rows : {3, 4, 5, 6, 8, 12, 16}) policy.note_pass(rows, 0.7 + 0.1 * rows);
  }
  const std::vector<Chances> drafts = {{0.1, 1, 1}, {0.99, 0.99, 0.99, 0.99}, {0.9, 0.1}};
  EXPECT_EQ(policy.commit(drafts, 0), (std::vector{0, 4, 1}));
}

TEST(DraftPolicy, PricesALaterStepByItself) {
  // A plain pass takes 1 and a row 0.1, so a guess of 0.6 is worth a step of 0.1 but not one of 0.9.
  const auto wants_second_guess = [](double first_step, double later_step) {
    DraftPolicy policy(1);
    for (int round = 0; round < 20; ++round) {
      for (const int rows : {1, 2, 3}) policy.note_pass(rows, 0.9 + 0.1 * rows);
      policy.note_step(true, first_step);
      policy.note_step(false, later_step);
    }
    return policy.wants_guess({{1.0}}, 0.6, 2, 0);
  };
  EXPECT_TRUE(wants_second_guess(0.9, 0.1));
  EXPECT_FALSE(wants_second_guess(0.1, 0.9));
}

TEST_F(Drafted, OutlivesALayerThatGivesNoNumbers) {
  model_.guess = [](const Tokens&) { return FakeExecutor::kNoToken; };
  write(50);
}

}  // namespace
}  // namespace varve
