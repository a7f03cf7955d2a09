#include "app/bench/model_bench.h"

#include <algorithm>
#include <random>

#include "app/bench/stage_table.h"
#include "app/bench/stopwatch.h"
#include "app/last_model.h"
#include "app/load_progress.h"
#include "engine/sampler.h"

namespace varve::bench {
namespace {

/// One sequence, fed by the same chunks as the server's.
class Reader {
 public:
  explicit Reader(LoadedModel& loaded) : loaded_(loaded), sequence_(loaded.model().start()) {}

  void read_prompt(std::span<const TokenId> prompt) {
    const std::size_t chunks = ceil_div<std::size_t>(prompt.size(), loaded_.plan().chunk_rows);
    for (std::size_t left = chunks; left > 0; --left) {
      const std::size_t rows = ceil_div(prompt.size(), left);
      read(prompt.first(rows), left == 1 ? LogitRows::kLast : LogitRows::kNone);
      prompt = prompt.subspan(rows);
    }
  }

  void generate(int tokens) {
    for (int i = 0; i < tokens; ++i) {
      const TokenId token = next_;
      read({&token, 1}, LogitRows::kLast);
    }
  }

 private:
  void read(std::span<const TokenId> tokens, LogitRows rows) {
    const TokenRun run{&sequence_, tokens, rows};
    loaded_.model().forward({&run, 1}, [&](int, int, std::span<float> logits) { next_ = greedy_.sample(logits, 0); });
  }

  LoadedModel& loaded_;
  Sequence sequence_;
  Sampler greedy_{{.temperature = 0}};
  TokenId next_ = 0;
};

Tokens random_tokens(int count, int vocabulary) {
  std::mt19937 random(count);
  Tokens tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % vocabulary);
  return tokens;
}

void print_cache(const ExpertStatistics& before, const ExpertStatistics& after, int tokens) {
  const auto lookups = static_cast<double>(after.lookups - before.lookups);
  if (lookups == 0) return;
  const double misses = lookups - static_cast<double>(after.hits - before.hits);
  fmt::print(
      "experts: {} cached, {:.1f}% hits; a token has {:.1f} misses, {:.1f} pulls, {:.2f} ms on the CPU and {:.1f} "
      "promotions\n",
      after.cached, 100 * (1 - misses / lookups), misses / tokens,
      static_cast<double>(after.pulls - before.pulls) / tokens,
      1e3 * (after.compute_seconds - before.compute_seconds) / tokens,
      static_cast<double>(after.promotions - before.promotions) / tokens);
}

}  // namespace

void time_model(const BenchOptions& options) {
  std::unique_ptr<LoadedModel> loaded;
  {
    LoadProgress progress;
    loaded = load_model(locate_model(options.model), options.model.load,
                        [&](std::uint64_t done, std::uint64_t total) { progress.show(done, total); });
  }
  const int prompt_tokens = options.prompt_tokens, generated = options.generated_tokens;
  if (prompt_tokens + generated > loaded->plan().context) {
    fail("--prompt {} and --generate {} exceed the context of {} tokens", prompt_tokens, generated,
         loaded->plan().context);
  }
  Device& device = loaded->device();
  const int vocabulary = loaded->model().config().vocabulary;
  Reader(*loaded).read_prompt(random_tokens(std::min(prompt_tokens, 2 * kNarrowRows), vocabulary));  // warms up

  Profile prompt_profile{.context = prompt_tokens / 2}, decode_profile{.context = prompt_tokens + generated / 2};
  Reader reader(*loaded);
  const Tokens prompt = random_tokens(prompt_tokens, vocabulary);
  if (options.stages) device.profile_into(&prompt_profile);
  const double prompt_seconds = seconds_of([&] { reader.read_prompt(prompt); });
  if (options.stages) device.profile_into(&decode_profile);
  const ExpertStatistics before = loaded->residence().statistics();
  const double decode_seconds = seconds_of([&] { reader.generate(generated); });
  device.profile_into(nullptr);

  fmt::print("prompt: {} tokens in {:.3f} s, {:.1f} tokens/s\n", prompt_tokens, prompt_seconds,
             prompt_tokens / prompt_seconds);
  fmt::print("decode: {} tokens at {:.2f} ms, {:.1f} tokens/s\n", generated, 1e3 * decode_seconds / generated,
             generated / decode_seconds);
  print_cache(before, loaded->residence().statistics(), generated);
  if (!options.stages) return;

  const Limits limits = measure_limits(device, loaded->pool());
  print_limits(device, limits);
  StageTable("the prompt", limits, TimeUnit::kMilliseconds).add(prompt_profile, 1);
  StageTable("a decoded token", limits, TimeUnit::kMicroseconds).add(decode_profile, generated);
}

}  // namespace varve::bench
