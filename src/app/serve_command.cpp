#include "app/serve_command.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>

#include "app/first_run.h"
#include "app/last_model.h"
#include "app/load_progress.h"
#include "app/shutdown.h"
#include "app/welcome.h"
#include "base/log.h"
#include "base/log_file.h"
#include "base/stopwatch.h"
#include "engine/core_sharing.h"
#include "engine/encoder_source.h"
#include "engine/model_executor.h"
#include "engine/model_identity.h"
#include "engine/rehearsal.h"
#include "model/vision/config.h"
#include "server/server.h"

namespace varve {
namespace {

/// Leaves the system two of the promised twenty seconds to take back the memory.
constexpr std::chrono::seconds kTimeToStop(18);

std::string served_name(const ModelFile& file) {
  const std::filesystem::path path = std::filesystem::weakly_canonical(file.path());
  const std::filesystem::path name = path.extension() == ".gguf" ? path.stem() : path.filename();
  return file.metadata().text_or("general.name", name.string());
}

/// Loads the model, at the start and after each unload.
struct Loader {
  std::unique_ptr<Executor> operator()() const {
    if (serve.before_load) run_hook(*serve.before_load, [&] { return !shutdown.asked(); });
    const Machine machine = serve.headroom.concerns_cards() ? measure_machine(options) : measure_host();
    const LoadOptions limited = leaving(serve.headroom, options, machine, file);
    LoadProgress bar;
    auto loaded = server.load(file, limited, [&](std::uint64_t done_bytes, std::uint64_t all_bytes) {
      if (shutdown.asked()) fail("interrupted");
      bar.show(done_bytes, all_bytes);
    });
    const bool on_cards = loaded->plan().on_cards();
    std::unique_ptr<Executor> executor = make_executor(std::move(loaded), core_claims_folder());
    if (on_cards) rehearse_rounds(*executor);
    return executor;
  }

  const ModelFile& file;
  LoadOptions options;
  const ServeOptions& serve;
  const Shutdown& shutdown;
  Server& server;
};

/// What the status routes say until the first request has had the model loaded.
Limits limits_before_loading(const ModelFile& file, const LoadOptions& options) {
  const ModelConfig config = read_config(file);
  return {.vocabulary = config.vocabulary,
          .context = options.context.value_or(static_cast<int>(config.context_length * options.yarn.value_or(1))),
          .parallel = options.parallel.value_or(1)};
}

std::optional<Sight> sight_of(const ModelFile& file, const ServeOptions& options) {
  const LoadOptions& load = options.model.load;
  const std::optional<ModelFile> encoder = find_encoder(file, read_config(file), load.mmproj).file;
  if (!encoder) return std::nullopt;
  const int most = load.most_image_tokens.value_or(kUsualMostImageTokens);
  const int least = options.least_image_tokens.value_or(std::min(kUsualLeastImageTokens, most));
  if (least > most) fail("--min-image-tokens is {}, which is more than --max-image-tokens, {}", least, most);
  return Sight{.token_pixels = VisionConfig::read(*encoder).token_pixels(),
               .least_tokens = least,
               .most_tokens = most,
               .encoder = model_identity(*encoder, std::nullopt, {}, {}),
               .places = options.image_places};
}

/// Null if a signal came first.
std::unique_ptr<ServedModel> open_model(const Loader& load, const ServeOptions& options) {
  Metadata metadata = load.file.metadata();
  if (options.no_nfc) metadata.set("tokenizer.ggml.normalizer.nfc", std::int64_t{0});
  std::vector<std::string> shortcuts;
  for (const Shortcuts& shortcut : each_alone(load.options.shortcuts)) shortcuts.push_back(name_of(shortcut));
  try {
    auto model = std::make_unique<ServedModel>(
        options.name.empty() ? served_name(load.file) : options.name, metadata, load, shortcuts, options.preferences,
        options.lazy_load ? std::optional(limits_before_loading(load.file, load.options)) : std::nullopt,
        sight_of(load.file, options));
    if (!load.options.conversations_folder.empty() && load.options.disk_cache_gib > 0) {
      model->prompter().replies().persist_in(load.options.conversations_folder, model->tokenizer().size());
    }
    return model;
  } catch (const Error&) {
    if (!load.shutdown.asked()) throw;
    return nullptr;
  }
}

void serve_until_stopped(std::unique_ptr<Server> listening, const ServeOptions& options, const ModelFile& file) {
  Shutdown shutdown(kTimeToStop);
  const std::unique_ptr<Server> server = std::move(listening);  // so that it goes before that

  const Clock::time_point began = Clock::now();
  log_info("opening {}", file.path().string());
  if (std::unique_ptr<ServedModel> model =
          open_model({file, with_kept_state(options.model), options, shutdown, *server}, options)) {
    remember_model(options.model.state_dir, file.path());
    const std::string name = model->name();
    model->keeper().on_breakdown([&shutdown](const std::string& why) { shutdown.ask_because_of(why); });
    server->serve(std::move(model));
    log_info("serving {} at {}/v1, ready in {:.1f} s", name, server->url(), seconds_since(began));
    log_line(welcome(options.server, server->port(), options.program));
    shutdown.wait_until_asked();
  }
  log_info("stopping");
}

}  // namespace

int run_serve(const ServeOptions& options) {
  if (!options.log_file.empty() && !copy_log_to(options.log_file)) {
    log_warning("the log will not be written to {}: {}", options.log_file, std::generic_category().message(errno));
  }
  for (const std::string& line : options.config_report) log_line(line);
  // First, so that a busy port costs no download and no loading.
  auto server = std::make_unique<Server>(options.server, options.mcp);
  if (!options.server.needs_key() && !is_loopback(options.server.host)) {
    log_warning("anyone who can reach {} may use the model{}; set --api-key", server->url(),
                options.mcp.servers.empty() ? "" : " and run the MCP servers' tools");
  }
  const ModelFile file = ModelFile::open(locate_or_propose_model(options.model));
  serve_until_stopped(std::move(server), options, file);
  return 0;
}

}  // namespace varve
