#include "engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>

#include "cpu/sample.h"
#include "engine/sampling_defaults.h"
#include "format/metadata.h"

namespace varve {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int kRealVocabulary = 248'320;

std::vector<float> random_logits(int size, float spread) {
  std::mt19937 random(size);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(size);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

Tokens fully_sorted(const std::vector<float>& logits) {
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](TokenId a, TokenId b) { return logits[a] > logits[b]; });
  return order;
}

/// The textbook way: sort everything, then cut three times.
std::map<TokenId, double> textbook_distribution(const std::vector<float>& logits, const Sampling& sampling) {
  Tokens order = fully_sorted(logits);
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(order)) order.resize(sampling.top_k);
  const auto softmax = [&] {
    std::map<TokenId, double> chances;
    double total = 0;
    for (const TokenId token : order) total += chances[token] = std::exp(double{logits[token]} / sampling.temperature);
    for (auto& [token, chance] : chances) chance /= total;
    return chances;
  };
  const std::map<TokenId, double> before = softmax();
  std::size_t kept = 1;
  for (double held = before.at(order[0]); kept < order.size() && held < sampling.top_p;)
    held += before.at(order[kept++]);
  order.resize(kept);
  const double least = sampling.min_p * before.at(order[0]);
  std::erase_if(order, [&](TokenId token) { return before.at(token) < least; });
  return softmax();
}

/// Chooses the reply's next token as the CPU does, and adds it.
TokenId sample(Sampler& sampler, const std::vector<float>& logits) {
  const TokenId token = cpu::choose(logits, sampler.rows().front()).token;
  sampler.push(token);
  return token;
}

class Distribution : public ::testing::TestWithParam<Sampling> {};

TEST_P(Distribution, MatchesTheTextbook) {
  constexpr int kDraws = 20'000;
  const std::vector<float> logits = random_logits(331, 1.5F);
  const std::map<TokenId, double> expected = textbook_distribution(logits, GetParam());

  Sampler sampler(GetParam(), {});
  std::map<TokenId, int> seen;
  for (int position = 0; position < kDraws; ++position) ++seen[sample(sampler, logits)];

  for (const auto& [token, count] : seen) EXPECT_TRUE(expected.contains(token)) << token << " should be cut";
  for (const auto& [token, chance] : expected) {
    const double mean = chance * kDraws;
    EXPECT_NEAR(seen[token], mean, 4.5 * std::sqrt(mean * (1 - chance)) + 2) << token;
  }
}

INSTANTIATE_TEST_SUITE_P(Sampler, Distribution,
                         ::testing::Values(Sampling{}, Sampling{.temperature = 0.5F}, Sampling{.temperature = 2},
                                           Sampling{.top_k = 1}, Sampling{.top_k = 5}, Sampling{.top_k = 1000},
                                           Sampling{.top_p = 0}, Sampling{.top_p = 0.3F}, Sampling{.top_p = 0.9F},
                                           Sampling{.min_p = 0.05F}, Sampling{.min_p = 1},
                                           Sampling{.temperature = 0.7F, .top_k = 20, .top_p = 0.8F},
                                           Sampling{.temperature = 1.5F, .top_p = 0.95F, .min_p = 0.2F}));

TEST(Sampler, GreedyFindsTheHighestAnywhereAndPrefersTheLowerId) {
  for (const int at : {0, 63, 64, 100'001, kRealVocabulary - 1, kRealVocabulary + 2}) {
    std::vector<float> logits = random_logits(kRealVocabulary + 3, 2);
    logits[at] = logits.back() = 40;
    EXPECT_EQ(cpu::choose(logits, {}).token, at);
  }
}

TEST(Sampler, TheDrawDependsOnlyOnSeedAndPosition) {
  const std::vector<float> logits(1000, 0);
  const auto reply = [&](std::uint64_t seed, int first) {
    Sampler sampler({.seed = seed}, Tokens(first));
    Tokens tokens;
    for (int position = first; position < 20; ++position) tokens.push_back(sample(sampler, logits));
    return Tokens(tokens.end() - 10, tokens.end());
  };
  EXPECT_EQ(reply(7, 0), reply(7, 10));
  EXPECT_NE(reply(7, 0), reply(8, 0));
}

Tokens greedy_run(Sampling sampling, const std::vector<float>& logits, int count, const Tokens& prompt = {}) {
  sampling.temperature = 0;
  Sampler sampler(sampling, prompt);
  Tokens tokens;
  for (int position = 0; position < count; ++position) tokens.push_back(sample(sampler, logits));
  return tokens;
}

TEST(Sampler, PenaltiesCountTheReply) {
  EXPECT_EQ(greedy_run({.presence_penalty = 1}, {3, 2.5F, 0}, 4), (Tokens{0, 1, 0, 0}));
  EXPECT_EQ(greedy_run({.frequency_penalty = 1}, {3, 1.5F, 0.7F}, 6), (Tokens{0, 0, 1, 0, 2, 1}));
  EXPECT_EQ(greedy_run({.repetition_penalty = 2}, {3, 2, 1}, 4), (Tokens{0, 1, 0, 0}));
  EXPECT_EQ(greedy_run({.repetition_penalty = 2}, {-1, -1.5F, -9}, 4), (Tokens{0, 1, 0, 0}));
}

TEST(Sampler, DryGrowsWithTheRepeatAndCountsThePrompt) {
  // After 0 0 0, token 0 has followed two zeros and loses 1; after four it loses 2, and after five 4.
  const DryPenalty dry{.multiplier = 1, .base = 2};
  EXPECT_EQ(greedy_run({.dry = dry}, {3, 0}, 6), (Tokens{0, 0, 0, 0, 0, 1}));
  EXPECT_EQ(greedy_run({.dry = dry}, {3, 0}, 2, {0, 0, 0, 0}), (Tokens{0, 1}));
  EXPECT_EQ(greedy_run({.presence_penalty = 1.5F, .dry = dry}, {3, 0}, 5), (Tokens{0, 0, 0, 0, 1}));
  EXPECT_EQ(greedy_run({.dry = dry}, {3}, 1, Tokens(5000)), Tokens{0}) << "the penalty stays finite";
}

/// Straight from the definition of DryPenalty.
std::map<TokenId, int> textbook_repeats(const Tokens& text, const DryPenalty& dry) {
  const int size = static_cast<int>(text.size());
  int unbroken = 0;
  std::string bytes;
  for (const TokenId token : text) {
    ++unbroken;
    for (const char byte : dry.bytes_of(token)) {
      bytes += byte;
      for (const std::string& breaker : dry.breakers) unbroken = bytes.ends_with(breaker) ? 0 : unbroken;
    }
  }
  std::map<TokenId, int> repeats;
  const int first = std::max(size - dry.last_tokens, 0);
  for (int at = first; at < size; ++at) {
    const auto held = [&](const std::string& breaker) {
      return dry.bytes_of(text[at]).find(breaker) != std::string::npos;
    };
    if (std::ranges::any_of(dry.breakers, held)) continue;
    for (int n = std::max(dry.allowed_length, 1); n <= std::min(unbroken, at - first); ++n) {
      if (std::equal(text.end() - n, text.end(), text.begin() + at - n))
        repeats[text[at]] = std::max(repeats[text[at]], n);
    }
  }
  return repeats;
}

TEST(RepeatFinder, MatchesTheDefinitionAsTokensComeAndGo) {
  static constexpr std::string_view kBytes[] = {"a", "b", "x:y", "c", "d", ""};
  std::mt19937 random(1);
  std::discrete_distribution<TokenId> any_token({20, 8, 1, 2, 2, 1});
  for (DryPenalty dry : {DryPenalty{}, DryPenalty{.allowed_length = 0, .last_tokens = 30, .breakers = {":"}},
                         DryPenalty{.allowed_length = 3, .breakers = {"acb", "da", "y"}}}) {
    dry.bytes_of = [](TokenId token) { return kBytes[token]; };
    Tokens text = {0, 0};
    RepeatFinder finder(dry, text);
    std::size_t found = 0;
    for (int step = 0; step < 600; ++step) {
      if (step % 4 == 3) {
        text.pop_back();
        finder.pop();
      } else {
        finder.push(text.emplace_back(any_token(random)));
      }
      std::map<TokenId, int> repeats;
      for (const auto& [token, length] : finder.find()) EXPECT_TRUE(repeats.emplace(token, length).second);
      ASSERT_EQ(repeats, textbook_repeats(text, dry)) << step;
      found += repeats.size();
    }
    EXPECT_GT(found, 300);
  }
}

TEST(Sampler, BiasMovesTheChoiceButNeverToPadding) {
  EXPECT_EQ(greedy_run({.logit_bias = {{0, -100}}}, {3, 2, 1}, 1), Tokens{1});
  EXPECT_EQ(greedy_run({.logit_bias = {{2, 2.5F}}}, {3, 2, 1}, 1), Tokens{2});
  EXPECT_EQ(greedy_run({.first_padding = 2, .logit_bias = {{2, 100}}}, {1, 2, 3}, 1), Tokens{1});
}

TEST(Sampler, NeverChoosesAnImpossibleToken) {
  std::vector<float> logits(70, -kInfinity);
  logits[0] = logits[69] = kNan;
  logits[5] = logits[68] = 0;
  for (const Sampling& sampling : {Sampling{}, Sampling{.top_k = 10}, Sampling{.top_p = 0.99F}}) {
    Sampler sampler(sampling, {});
    std::map<TokenId, int> seen;
    for (int position = 0; position < 200; ++position) ++seen[sample(sampler, logits)];
    EXPECT_EQ(seen[5] + seen[68], 200);
    EXPECT_GT(seen[68], 60);
  }
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  EXPECT_EQ(cpu::choose(std::vector<float>(100, kNan), {.temperature = 1}).token, TokenChoice::kNone);
  EXPECT_EQ(cpu::choose(std::vector<float>{0, kInfinity}, {.temperature = 1}).token, TokenChoice::kNone);
}

TEST(Logprobs, AreTheLogSoftmaxAtTheRealSize) {
  const std::vector<float> logits = random_logits(kRealVocabulary, 4);
  const Tokens order = fully_sorted(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});

  const Adjustment forced{.token = 12'345, .bias = 100};
  const TokenChoice found = cpu::choose(logits, {.adjustments = &forced, .adjustment_count = 1, .logprobs = true});
  EXPECT_NEAR(found.logprob, logits[12'345] - std::log(total), 1e-5);
  ASSERT_EQ(found.likeliest_count, 20);
  for (std::size_t rank = 0; rank < 20; ++rank) {
    EXPECT_EQ(found.likeliest[rank].token, order[rank]);
    EXPECT_NEAR(found.likeliest[rank].logprob, logits[order[rank]] - std::log(total), 1e-5);
  }
}

TEST(SamplingDefaults, TheFileComesBeforeTheMakersAdvice) {
  Metadata metadata;
  EXPECT_EQ(default_sampling(metadata, ReplyKind::kRawText).top_k, 0);
  EXPECT_FLOAT_EQ(default_sampling(metadata, ReplyKind::kChat).temperature, 0.7F);

  metadata.set("general.sampling.temp", 0.25);
  metadata.set("general.sampling.top_k", std::int64_t{7});
  for (const ReplyKind kind : {ReplyKind::kRawText, ReplyKind::kChat}) {
    EXPECT_FLOAT_EQ(default_sampling(metadata, kind).temperature, 0.25F);
    EXPECT_EQ(default_sampling(metadata, kind).top_k, 7);
  }

  metadata.set("general.architecture", "qwen4exp");
  EXPECT_FLOAT_EQ(default_sampling(metadata, ReplyKind::kChat).temperature, 0.7F);
  EXPECT_EQ(default_sampling(metadata, ReplyKind::kChat).presence_penalty, 1.5F);
  EXPECT_EQ(default_sampling(metadata, ReplyKind::kThinkingChat).presence_penalty, 0);
  metadata.set("general.architecture", "qwen35moe");
  EXPECT_EQ(default_sampling(metadata, ReplyKind::kThinkingChat).presence_penalty, 1.5F);
}

}  // namespace
}  // namespace varve
