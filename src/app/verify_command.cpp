#include "app/verify_command.h"

#include <algorithm>
#include <cmath>

#include "app/last_model.h"
#include "app/load_progress.h"
#include "app/random_tokens.h"
#include "engine/shortcut_cost.h"
#include "engine/verify.h"
#include "engine/verify_encoder.h"
#include "format/saved_text.h"
#include "platform/file.h"
#include "text/tokenizer.h"

namespace varve {
namespace {

/// So that both the card and the host compute experts.
constexpr std::size_t kExpertsPerCached = 3;

/// Enough of the file for so many tokens.
std::string read_opening(const std::filesystem::path& path, int tokens) {
  constexpr std::uint64_t kAmpleBytesPerToken = 64;
  const File file(path);
  std::string text(std::min(file.size(), kAmpleBytesPerToken * tokens), '\0');
  file.read(0, {reinterpret_cast<std::uint8_t*>(text.data()), text.size()});
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("--text {} is UTF-16; save it as UTF-8", path.string());
  }
  return plain_text(text);
}

Tokens tokens_of_text(const ModelFile& file, const std::filesystem::path& path, int count) {
  Tokens tokens = Tokenizer(file.metadata()).encode(read_opening(path, count), Markers::kAsText);
  if (tokens.size() < 2) fail("--text {} has too little text: it needs at least two tokens", path.string());
  if (std::ssize(tokens) > count) tokens.resize(count);
  return tokens;
}

/// Has the model keep fewer experts in RAM, if the reference would not fit beside them.
void leave_ram_for_reference(const ModelSizes& sizes, const Plan& plan, int tokens, LoadOptions& load) {
  const std::uint64_t reference = Verifier::host_bytes(sizes, tokens), available = measure_host().available_ram_bytes;
  const int cpu_layers = plan.on_cards() ? 0 : plan.stages.front().end_layer;
  const std::uint64_t model = plan.total(&StagePlan::expert_ram_bytes) + sizes.dense_bytes({0, cpu_layers});
  if (reference + model <= available) return;
  if (reference >= available) {
    fail("the reference needs {} of RAM, and {} is available. Close other programs, or use a smaller model",
         byte_count(reference), byte_count(available));
  }
  log_info("the reference needs {} of RAM, which leaves the model {}", byte_count(reference),
           byte_count(available - reference));
  load.ram_gib = std::ldexp(static_cast<double>(available - reference), -30);
}

/// Of the exact path, whatever shortcuts and pages `load` asks for. Returns whether it passed.
bool verify_ops(const ModelFile& file, const ModelSizes& sizes, LoadOptions load, const Tokens& tokens,
                const std::filesystem::path& text) {
  const ModelConfig& config = sizes.config;
  const int count = static_cast<int>(tokens.size());
  load.shortcuts = {};
  load.kv = KvType::kF16;
  load.cached_experts = config.layers() * static_cast<std::size_t>(config.experts.count) / kExpertsPerCached;
  leave_ram_for_reference(sizes, plan_model(file, measure_machine(load), load), count, load);

  std::optional<LoadProgress> bar(std::in_place);
  const Progress progress = [&](std::uint64_t done, std::uint64_t total) { bar->show(done, total); };
  LoadedModel loaded(file, load, progress);
  bar.reset();
  log_info("loading the reference");
  Verifier verifier(loaded.file(), loaded.model(), loaded.pool(), count);

  int reported = 0;
  const Verdict verdict = verifier.run(tokens, loaded.plan().chunk_rows, [&](int done) {
    if (done - reported > count / 10) log_info("compared {} of {} tokens", reported = done, count);
  });

  fmt::print("{} against the reference, on {} {}\n", loaded.device_names(), count,
             text.empty() ? "random tokens" : "tokens of " + text.string());
  if (const HitCount uses = loaded.expert_statistics().uses; uses.lookups > 0) {
    fmt::print("Narrow passes found {} experts on the card and missed {}\n", uses.hits, uses.misses());
  }
  fmt::print("\n");
  for (const std::string& line : verdict.lines()) fmt::print("{}\n", line);
  std::vector<std::string> faults = verdict.faults();
  if (loaded.sees()) {
    const double error = encoder_error(loaded.encoder(), loaded.pool());
    fmt::print("The image encoder's worst row is off by {:.3f}%\n", 100 * error);
    if (error > kOpErrorLimit) faults.emplace_back("the image encoder is off by more than the limit");
  }
  fmt::print("\n");
  for (const std::string& fault : faults) fmt::print("FAILED: {}\n", fault);
  if (faults.empty()) fmt::print("Passed: no op is off by more than {:g}%\n", 100 * kOpErrorLimit);
  return faults.empty();
}

}  // namespace

int run_verify(const VerifyOptions& options) {
  const ModelFile file = ModelFile::open(locate_model(options.model));
  const ModelSizes sizes = measure_model(file);
  const ModelConfig& config = sizes.config;
  const int most = std::min(options.tokens, options.model.load.context.value_or(config.context_length));
  const Tokens tokens =
      options.text.empty() ? random_tokens(most, config.vocabulary, 1) : tokens_of_text(file, options.text, most);
  const int count = static_cast<int>(tokens.size());

  LoadOptions load = options.model.load;
  if (!load.kv && plan_model(file, measure_machine(load), load).int8_kv) load.kv = KvType::kInt8;
  load.context = std::min(2 * round_up(count, kPageTokens), config.context_length);  // two sequences read the text
  load.parallel = 2;
  load.draft = {FileChoice::Kind::kNone};
  const bool passed = verify_ops(file, sizes, load, tokens, options.text);
  for (const auto& [option, agreement] : measure_shortcuts(file, load, tokens)) {
    fmt::print("\nWhat --{} costs, over {} rows of logits\n", option, agreement.rows);
    for (const std::string& line : agreement.lines("without it,")) fmt::print("{}\n", line);
  }
  return passed ? 0 : 1;
}

}  // namespace varve
