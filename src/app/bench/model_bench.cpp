#include "app/bench/model_bench.h"

#include <algorithm>
#include <utility>

#include "app/bench/image_bench.h"
#include "app/bench/replies.h"
#include "app/bench/round_phases.h"
#include "app/bench/stage_table.h"
#include "app/last_model.h"
#include "app/load_progress.h"
#include "app/random_tokens.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "engine/model_executor.h"

namespace varve::bench {
namespace {

std::unique_ptr<Reply> begin_reply(Executor& executor, const std::vector<Tokens>& prompts, int tokens,
                                   std::optional<int> window) {
  auto served = std::make_unique<ServedReply>(executor, prompts, tokens);
  if (!window) return served;
  served->write_until(tokens);
  const Tokens reply = std::exchange(served, nullptr)->first_tokens();
  return std::make_unique<WindowedReply>(executor, prompts.front(), reply, *window);
}

void print_cache(const ExpertStatistics& before, const ExpertStatistics& after, int rounds) {
  if (after.disk.reads > 0) {
    fmt::print("disk: {} of experts for the prompt, which waited {:.2f} s; a round reads {:.1f}, and waits {:.2f} ms\n",
               byte_count(before.disk.bytes), before.disk.wait_seconds,
               static_cast<double>(after.disk.reads - before.disk.reads) / rounds,
               1e3 * (after.disk.wait_seconds - before.disk.wait_seconds) / rounds);
  }
  const HitCount uses = after.uses - before.uses, distinct = after.distinct - before.distinct;
  if (uses.lookups == 0) return;
  const auto per_round = [=](auto sum) { return static_cast<double>(sum) / rounds; };
  fmt::print("experts: {} cached, beside {} landings; hits are {:.1f}% of uses and {:.1f}% of distinct experts\n",
             after.cached, after.landings, uses.percent(), distinct.percent());
  fmt::print(
      "a round: {:.1f} distinct misses, {:.1f} pulls, {:.2f} ms on the CPU, {:.1f} promotions, {:.0f} us of upkeep\n",
      per_round(distinct.misses()), per_round(after.pulls - before.pulls),
      1e3 * per_round(after.compute_seconds - before.compute_seconds), per_round(after.promotions - before.promotions),
      1e6 * per_round(after.upkeep_seconds - before.upkeep_seconds));
}

}  // namespace

void time_model(const BenchOptions& options) {
  const int prompt_tokens = options.prompt_tokens,
            generated = round_up(options.generated_tokens, options.window.value_or(1));
  // Asking the planner for enough context has too much refused before any weight is read.
  LoadOptions load = options.model.load;
  const int needed = prompt_tokens + generated + 1;
  if (load.context.value_or(needed) < needed) {
    fail("--prompt {} and --generate {} need a --context of {}", prompt_tokens, generated, needed);
  }
  load.context = load.context.value_or(needed);
  if (load.parallel.value_or(options.replies) < options.replies) {
    fail("--replies {0} needs a --parallel of {0}", options.replies);
  }
  if (options.replies > 1) load.parallel = load.parallel.value_or(options.replies);
  std::unique_ptr<LoadedModel> owned;
  {
    LoadProgress progress;
    owned = load_model(locate_model(options.model), load,
                       [&](std::uint64_t done, std::uint64_t total) { progress.show(done, total); });
  }
  if (options.image) return time_encoder(*owned, options);
  LoadedModel* loaded = owned.get();
  const std::unique_ptr<Executor> executor = make_executor(std::move(owned));
  Device& device = loaded->device();
  // Before any recording, which would take the little that is left of the card.
  const Peaks peaks = options.stages ? measure_peaks(device, loaded->pool()) : Peaks{};
  const int vocabulary = loaded->model().config().vocabulary;
  ServedReply(*executor, {random_tokens(std::min(prompt_tokens, 2 * kNarrowRows), vocabulary, 0)}, 1)
      .write_until(1);  // warms up

  Profile prompt_profile{.context = prompt_tokens / 2}, decode_profile{.context = prompt_tokens + generated / 2};
  RoundPhases phases(*executor);
  std::vector<Tokens> prompts;
  for (int i = 0; i < options.replies; ++i)
    prompts.push_back(random_tokens(prompt_tokens, vocabulary, prompt_tokens + i));
  const std::unique_ptr<Reply> reply = begin_reply(phases, prompts, 1 + generated, options.window);
  if (options.stages) device.profile_into(&prompt_profile);
  const double prompt_seconds = seconds_of([&] { reply->write_until(1); });
  if (options.stages) device.profile_into(&decode_profile);
  phases.restart(options.stages ? &decode_profile : nullptr);
  const ExpertStatistics before = loaded->expert_statistics();
  Written decoded;
  const double decode_seconds = seconds_of([&] { decoded = reply->write_until(1 + generated); });
  device.profile_into(nullptr);

  const int read = options.replies * prompt_tokens;
  const auto [written, drafts] = decoded;
  fmt::print("prompt: {} tokens in {:.3f} s, {:.1f} tokens/s\n", read, prompt_seconds, read / prompt_seconds);
  fmt::print("decode: {} tokens at {:.2f} ms, {:.1f} tokens/s\n", written, 1e3 * decode_seconds / written,
             written / decode_seconds);
  fmt::print("rounds: {} at {:.2f} ms, {:.2f} tokens each; {} of {} drafts accepted\n", drafts.rounds,
             1e3 * decode_seconds / drafts.rounds, static_cast<double>(written) / drafts.rounds, drafts.accepted,
             drafts.drafted);
  print_cache(before, loaded->expert_statistics(), drafts.rounds);
  phases.print_times(decode_seconds, drafts.rounds);
  if (!options.stages) return;

  if (loaded->plan().stages.size() > 1)
    log_warning("these stages are only those of the first device, {}", device.name());
  print_peaks(device, peaks);
  StageTable("the prompt", peaks, TimeUnit::kMilliseconds).add(prompt_profile, 1);
  phases.print_stages(peaks, drafts.rounds);
}

}  // namespace varve::bench
