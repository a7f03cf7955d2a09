#include "gpu/launch/sample.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "cpu/sample.h"
#include "support/cards.h"

namespace varve::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Row {
  std::vector<float> logits;
  SampleRow settings;
  std::vector<Adjustment> adjustments;
  std::vector<std::uint32_t> allowed;
};

struct Scored {
  int token;
  double score;
};

std::vector<Scored> ranked(const std::vector<float>& scores, int end) {
  std::vector<Scored> order;
  for (int token = 0; token < std::min<std::ptrdiff_t>(end, std::ssize(scores)); ++token) {
    if (scores[token] > -kInfinity) order.push_back({token, scores[token]});
  }
  std::ranges::stable_sort(order, std::greater{}, &Scored::score);
  return order;
}

double total_weight(const std::vector<Scored>& order, double temperature) {
  double total = 0;
  for (const Scored& one : order) total += std::exp((one.score - order.front().score) / temperature);
  return total;
}

/// Sample's definition in doubles, with a whole sort.
TokenChoice textbook_choice(const Row& row) {
  const SampleRow& settings = row.settings;
  std::vector<float> scores = row.logits;
  for (const auto& [token, bias, repetition, penalty] : row.adjustments) {
    const float biased = scores[token] + bias;
    scores[token] = (biased > 0 ? biased / repetition : biased * repetition) - penalty;
  }
  for (std::size_t token = 0; token < scores.size() && !row.allowed.empty(); ++token) {
    if (!std::bitset<32>(row.allowed[token / 32])[token % 32]) scores[token] = -kInfinity;
  }
  std::vector<Scored> order = ranked(scores, settings.first_padding);
  if (order.empty() || std::isinf(order.front().score)) return {TokenChoice::kNone};
  const double temperature = settings.temperature > 0 ? settings.temperature : 1;
  TokenChoice choice{order.front().token, static_cast<float>(1 / total_weight(order, temperature))};

  if (settings.top_k > 0 && settings.top_k < std::ssize(order)) order.resize(settings.top_k);
  const double most_before = settings.top_p < 1 ? settings.top_p * total_weight(order, temperature) : kInfinity;
  double before = 0, highest = -kInfinity;
  for (const auto& [token, score] : order) {
    const double weight = std::exp((score - order.front().score) / temperature);
    if (settings.temperature == 0 || (before > 0 && before >= most_before) || weight < settings.min_p) break;
    before += weight;
    const double luck = score - temperature * std::log(-std::log1p(-double{token_uniform(settings.noise, token)}));
    if (luck > highest) choice.token = token;
    highest = std::max(highest, luck);
  }

  order = ranked(row.logits, std::numeric_limits<int>::max());
  const double normaliser = order.front().score + std::log(total_weight(order, 1));
  choice.logprob = static_cast<float>(row.logits[choice.token] - normaliser);
  order.resize(std::min<std::size_t>(order.size(), kMaxLikeliest));
  for (const auto& [token, score] : order) {
    choice.likeliest[choice.likeliest_count++] = {token, static_cast<float>(score - normaliser)};
  }
  return choice;
}

void expect_choice(const TokenChoice& actual, const TokenChoice& expected, bool logprobs) {
  ASSERT_EQ(actual.token, expected.token);
  if (expected.token == TokenChoice::kNone) return;
  EXPECT_NEAR(actual.confidence / expected.confidence, 1, 1e-4);
  if (!logprobs) return;
  EXPECT_NEAR(actual.logprob, expected.logprob, 1e-5);
  ASSERT_EQ(actual.likeliest_count, expected.likeliest_count);
  for (int rank = 0; rank < expected.likeliest_count; ++rank) {
    EXPECT_EQ(actual.likeliest[rank].token, expected.likeliest[rank].token);
    EXPECT_NEAR(actual.likeliest[rank].logprob, expected.likeliest[rank].logprob, 1e-5);
  }
}

class Samples : public OnEachCard {
 protected:
  /// Several slices, of which the last is ragged.
  static int vocabulary() { return on_real_card() ? 248'323 : 4'403; }

  /// Each kind of setting, with fresh noise and the logits that `make` gives.
  template <class Make>
  std::vector<Row> rows_of(const Make& make) {
    std::vector<Row> rows;
    for (int repeat = 0; repeat < (on_real_card() ? 4 : 1); ++repeat) {
      for (SampleRow settings : std::initializer_list<SampleRow>{{},
                                                                 {.top_k = 5, .top_p = 0.5F},
                                                                 {.temperature = 0.7F},
                                                                 {.temperature = 2},
                                                                 {.temperature = 1e-6F, .top_p = 0.9F},
                                                                 {.temperature = 1, .top_k = 1},
                                                                 {.temperature = 2, .top_k = 7},
                                                                 {.temperature = 0.7F, .top_k = 20, .top_p = 0.81F},
                                                                 {.temperature = 2, .top_k = 1500, .top_p = 0.6001F},
                                                                 {.temperature = 1, .top_k = 1 << 30},
                                                                 {.temperature = 1, .top_p = 0},
                                                                 {.temperature = 1.5F, .top_p = 0.3F},
                                                                 {.temperature = 1, .top_p = 0.95F},
                                                                 {.temperature = 1.5F, .min_p = 0.2F},
                                                                 {.temperature = 1, .top_k = 40, .min_p = 1}}) {
        settings.noise = random_();
        settings.logprobs = rows.size() % 7 == 0;
        rows.push_back({make(), settings});
      }
    }
    return rows;
  }

  std::vector<float> normal_logits(float mean, float spread) {
    std::normal_distribution<float> normal(mean, spread);
    std::vector<float> logits(vocabulary());
    for (float& logit : logits) logit = normal(random_);
    return logits;
  }

  /// The CPU is held to the same answers.
  void check(std::vector<Row> rows) {
    std::vector<float> logits;
    std::vector<SampleRow> settings;
    for (Row& row : rows) {
      logits.insert(logits.end(), row.logits.begin(), row.logits.end());
      row.settings.adjustments = row.adjustments.data();
      row.settings.adjustment_count = static_cast<int>(row.adjustments.size());
      settings.push_back(row.settings);
      if (!row.adjustments.empty()) settings.back().adjustments = card().upload(row.adjustments);
      if (row.allowed.empty()) continue;
      row.settings.allowed = row.allowed.data();
      settings.back().allowed = card().upload(row.allowed);
    }
    const Sample op{
        .rows = static_cast<int>(rows.size()),
        .vocabulary = static_cast<int>(rows.front().logits.size()),
        .logits = card().upload(logits),
        .settings = card().upload(settings),
        .logprobs = true,
        .choices = reinterpret_cast<TokenChoice*>(card().driver().allocate_mapped(rows.size() * sizeof(TokenChoice)))};
    card().run([&](gpu::Queue& queue) { gpu::sample(queue, op); });
    for (std::size_t i = 0; i < rows.size(); ++i) {
      SCOPED_TRACE(i);
      const TokenChoice expected = textbook_choice(rows[i]);
      expect_choice(op.choices[i], expected, rows[i].settings.logprobs);
      SCOPED_TRACE("on the CPU");
      expect_choice(cpu::choose(rows[i].logits, rows[i].settings), expected, rows[i].settings.logprobs);
    }
  }

  std::mt19937_64 random_{1};
};
VARVE_ON_EACH_CARD(Samples);

TEST_P(Samples, MatchTheDefinition) {
  check(rows_of([this] { return normal_logits(0, 3); }));
  check(rows_of([this] { return normal_logits(-4, 1); }));
}

TEST_P(Samples, ApplyEachRowsOwnAdjustmentsAndNeverTakePadding) {
  std::vector<Row> rows = rows_of([this] { return normal_logits(0, 3); });
  std::uniform_real_distribution<float> some(-3, 3);
  for (Row& row : rows) {
    row.settings.first_padding = vocabulary() - 400;
    row.logits[row.settings.first_padding] = 20;
    for (int token = vocabulary() - 1; token >= 0; token -= 1 + static_cast<int>(random_() % 5)) {
      row.adjustments.push_back({token, some(random_), 1 + some(random_) / 6, some(random_)});
    }
  }
  check(rows);
}

TEST_P(Samples, TakeOnlyWhatEachRowsMaskAllows) {
  std::vector<Row> rows = rows_of([this] { return normal_logits(0, 3); });
  for (Row& row : rows) {
    row.allowed.resize(mask_words(vocabulary()));
    for (std::uint32_t& word : row.allowed) word = static_cast<std::uint32_t>(random_() % 9 == 0 ? random_() : 0);
    row.allowed[0] = 1;
    row.adjustments = {{0, 2}, {1, 100}};
  }
  rows[1].allowed.clear();
  std::ranges::fill(rows[2].allowed, 0);
  rows[2].allowed.back() = 1U << (vocabulary() - 1) % 32;
  check(rows);
}

TEST_P(Samples, GiveTiesToTheLowerId) {
  std::vector<Row> rows = rows_of([this] {
    std::vector<float> logits = normal_logits(-3, 2);
    for (float& logit : logits) logit = std::round(std::min(logit, logit / 1000));  // zeros of both signs are highest
    return logits;
  });
  check(rows);
}

TEST_P(Samples, PassOverWhatIsImpossible) {
  std::vector<Row> rows = rows_of([] {
    std::vector<float> logits(vocabulary(), -kInfinity);
    logits[0] = logits[70] = logits.back() = NAN;
    logits[5] = -2, logits[6] = -1.5F, logits[vocabulary() - 2] = -1;
    return logits;
  });
  check(rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].logits.assign(33, NAN);
    rows[i].logits[3] = i % 2 == 0 ? kInfinity : -kInfinity;
  }
  check(rows);
}

}  // namespace
}  // namespace varve::testing
