#include "app/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <sstream>
#include <vector>

#include "app/config/config.h"
#include "app/help_examples.h"
#include "app/typed_values.h"
#include "base/error.h"
#include "engine/encoder_source.h"
#include "server/sampling_ranges.h"
#include "text/utf8.h"

namespace varve {
namespace {

/// Adds an option whose text is given to `take`, which throws Error if it is no good.
void add_choice(CLI::App& app, const std::string& name, const std::string& values, const std::string& help,
                const std::function<void(const std::string&)>& take) {
  app.add_option_function<std::string>(name, take, help)->type_name(values);
}

/// The library's own conversion would take 010 for 8, and 1,5 for 15.
template <class T, class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, T least, T most,
                        const std::string& help) {
  const auto take = [=, &target](const std::string& text) {
    target = static_cast<Target>(parse_number(name, text, least, most));
  };
  return app.add_option_function<std::string>(name, take, help)->type_name(std::is_integral_v<T> ? "N" : "G");
}

void add_tokens(CLI::App& app, const std::string& name, std::optional<int>& target, int least,
                const std::string& help) {
  add_choice(app, name, "N", help, [=, &target](const std::string& text) { target = parse_tokens(name, text, least); });
}

void add_temperature(CLI::App& app, std::optional<float>& target, const std::string& help) {
  add_number(app, "--temperature", target, kTemperatureRange.least, kTemperatureRange.most, help)->type_name("T");
}

/// An empty argument is usually a shell variable that was never set.
std::string require_text(const std::string& text) { return text.empty() ? "it must not be empty" : ""; }

/// Adds an option that takes items between commas, and may be given again for more.
CLI::Option* add_list(CLI::App& app, const std::string& name, std::vector<std::string>& items,
                      const std::string& help) {
  const auto take = [name, &items](const std::string& text) {
    std::ranges::move(parse_list(name, text), std::back_inserter(items));
  };
  return app.add_option_function<std::string>(name, take, help)->trigger_on_parse()->type_name("LIST");
}

void add_lib_dirs(CLI::App& app, LoadOptions& load) {
  const auto take = [&load](const std::string& folder) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(folder, ignored)) fail("--lib-dir must be a folder, and \"{}\" is not", folder);
    load.lib_dirs.push_back(folder);
  };
  app.add_option_function<std::string>("--lib-dir", take, "A folder with AMD's HIP runtime; may be given again")
      ->trigger_on_parse()
      ->type_name("DIR");
}

CLI::Option* add_state_dir(CLI::App& app, LoadOptions& load) {
  return app
      .add_option("--state-dir", load.state_dir, "Where Varve remembers things between runs; else ~/.local/state/varve")
      ->type_name("DIR")
      ->check(require_text);
}

void describe(CLI::App& app, LoadOptions& load) {
  add_tokens(app, "--context", load.context, 2, "Most tokens in a prompt and its reply, such as 131072 or 128k");
  add_choice(app, "--kv", "auto|f16|int8", "How attention's cache is stored",
             [&](const std::string& text) { load.kv = parse_kv_choice(text); });
  add_tokens(app, "--kv-in-ram-after", load.kv_in_ram_after, 1,
             "Tokens past which attention's cache leaves the card for RAM");
  add_number(app, "--yarn", load.yarn, 1.0, 16.0, "Stretch the model's positions over so many times its own context")
      ->type_name("FACTOR");
  add_number(app, "--parallel", load.parallel, 1, 64, "Requests that run at once; more wait");
  add_choice(app, "--device", "auto|cpu|gpu:N[,gpu:N]", "Where the model runs; cards take layers in this order",
             [&](const std::string& text) { load.device = parse_device_choice(text); });
  add_choice(app, "--split", "N,N", "How many layers each of those cards takes",
             [&](const std::string& text) { load.split = parse_split(text); });
  add_lib_dirs(app, load);
  add_number(app, "--threads", load.threads, 1, 1024, "CPU threads for arithmetic");
  add_choice(app, "--vram-gib", "G[,G]", "Most memory to take on each card",
             [&](const std::string& text) { load.vram_gib = parse_vram_limits(text); });
  add_number(app, "--ram-gib", load.ram_gib, 1e-6, 1e6, "Most RAM to take");
  add_number(app, "--skip-misses-after", load.shortcuts.skip_misses_after, 1, kMaxExpertsUsed,
             "A shortcut that changes replies: leave out experts that the card lacks, after a token's best N");
  app.add_flag("--int8-dense", load.shortcuts.int8_dense,
               "A shortcut that changes replies: round BF16 dense matrices to 8 bits");
  app.add_option("--expert-profile", load.expert_profile,
                 "Strata's expert-profile.bin, to fill the cache from at first")
      ->type_name("FILE")
      ->check(require_text);
  add_choice(app, "--simulate", "avx2,link=N,disk=N,no-overlap", "For benchmarks: act as a lesser machine would",
             [&](const std::string& text) { load.simulate = parse_simulation(text); });
}

void describe(CLI::App& app, ModelOptions& model) {
  app.add_option("MODEL", model.name,
                 "A GGUF, a folder, a name that varve pull lists, or a Hugging Face id; else the one last served")
      ->type_name("")
      ->check(require_text);
  add_choice(app, "--draft", "auto|none|PATH",
             "The MTP layer or DFlash2 that guesses ahead; none turns all guessing off",
             [&](const std::string& text) { model.load.draft = parse_draft_choice(text); });
  add_choice(app, "--mmproj", "auto|none|PATH", "The image encoder; else the mmproj file beside the model",
             [&](const std::string& text) { model.load.mmproj = parse_encoder_choice(text); });
  add_number(app, "--max-image-tokens", model.load.most_image_tokens, 1, kMaxImageTokens,
             "Larger images are scaled down; a token covers 32 x 32 pixels")
      ->default_str(std::to_string(kUsualMostImageTokens));
  describe(app, model.load);
  add_state_dir(app, model.load)->each([&model](const std::string& folder) { model.state_dir = folder; });
  add_number(app, "--disk-cache-gib", model.load.disk_cache_gib, 0.0, 1e6,
             "Most disk space there for long conversations; 0 saves none")
      ->default_str(message("{}", model.load.disk_cache_gib));
}

void describe(CLI::App& app, Headroom& headroom) {
  add_choice(app, "--vram-reserve-mib", "N[,N]", "Memory to leave free on each card", [&](const std::string& text) {
    for (const std::string& item : parse_list("--vram-reserve-mib", text)) {
      headroom.vram_reserve_mib.push_back(parse_number("--vram-reserve-mib", item, 0, 1 << 24));
    }
  });
  add_number(app, "--ram-reserve-gib", headroom.ram_reserve_gib, 0.0, 1e6, "RAM to leave available");
  add_number(app, "--min-free-vram-mib", headroom.min_free_vram_mib, 0, 1 << 24,
             "Load only if the card has so much free");
}

void add_yes(CLI::App& app, ModelOptions& model) {
  app.add_flag("--yes,-y", model.yes, "With no model yet, download the best that fits without asking");
}

void describe(CLI::App& app, ServeOptions& serve) {
  app.add_option("--config", "A file with these options, Varve's own or Strata's; the command line wins")
      ->type_name("FILE")
      ->check(require_text);
  describe(app, serve.model);
  add_yes(app, serve.model);
  describe(app, serve.headroom);
  app.add_option("--host", serve.server.host, "The address to listen on")
      ->type_name("H")
      ->check(require_text)
      ->capture_default_str();
  add_number(app, "--port", serve.server.port, 0, 65535, "The port; 0 takes any that is free")
      ->type_name("P")
      ->default_str(std::to_string(serve.server.port));
  ServerOptions& server = serve.server;
  add_list(app, "--api-key", server.api_keys, "The keys that clients may send; none opens any --host without one")
      ->envname("VARVE_API_KEY");
  add_list(app, "--allowed-hosts", server.allowed_hosts, "More names that a server without a key answers to");
  add_list(app, "--cors-origins", server.cors_origins, "Web pages that may use the model");
  add_list(app, "--trusted-origins", server.trusted_origins, "Web pages that may also load, unload and save");
  app.add_option("--name", serve.name, "The model's name in /v1/models and in replies")
      ->type_name("NAME")
      ->check(require_text);
  add_list(app, "--alias", server.aliases, "More names for the model in /v1/models");
  app.add_flag("--lazy-load", serve.lazy_load, "Load the model only when the first request comes");
  add_number(app, "--idle-unload", server.idle_unload, 0, 1 << 24,
             "Free the model after so many idle seconds, until the next request")
      ->type_name("S");
  app.add_option("--reasoning-effort", serve.preferences.reasoning_effort, "For requests that name none")
      ->type_name("LEVEL")
      ->check(CLI::IsMember({"none", "low", "medium", "high", "xhigh"}));
  add_tokens(app, "--reasoning-budget", serve.preferences.reasoning_budget, 1,
             "Most tokens of thinking, for requests that name none");
  app.add_option_function<std::string>(
         "--sampling", [&](const std::string& text) { parse_sampling(text, serve.preferences.sampling); },
         "For requests that name none, as in temperature=0.6,top_k=40")
      ->trigger_on_parse()
      ->type_name("LIST");
  add_temperature(app, serve.preferences.temperature, "For all requests, whatever they ask for");
  add_number(app, "--min-image-tokens", serve.least_image_tokens, 1, kMaxImageTokens, "Smaller images are scaled up")
      ->default_str(std::to_string(kUsualLeastImageTokens));
  app.add_flag("--image-urls", serve.image_places.web, "Fetch images from any web address that a client names");
  app.add_option("--image-dir", serve.image_places.folder, "Let clients name image files within this folder")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  app.add_flag("--no-nfc", serve.no_nfc, "Give the model combining accents as they are, and do not compose them");
  app.add_option("--slot-save-path", server.slot_folder, "Where /slots/0?action=save keeps conversations")
      ->type_name("DIR")
      ->check(require_text);
  app.add_option("--log", serve.log_file, "Add the log to this file too")->type_name("FILE")->check(require_text);
}

/// Gives a file's values to the options that the command line left out. Returns the file as Varve's own.
std::string apply_config(const std::string& path, CLI::App& app, ServeOptions& serve) {
  using enum config::Option::Kind;
  std::vector<config::Option> options;
  for (CLI::Option* option : app.get_options()) {
    const std::string name = to_lower(option->get_single_name()), type = option->get_type_name();
    if (name == "help" || name == "config") continue;
    options.push_back({.name = name,
                       .kind = option->get_expected_min() == 0   ? kFlag
                               : type == "FILE" || type == "DIR" ? kPath
                                                                 : kValue,
                       .repeats = option->get_trigger_on_parse(),
                       .given = option->count() > 0,
                       .take = [option](const std::string& text) {
                         option->clear();
                         option->add_result(text)->run_callback();
                       }});
  }
  return config::apply(path, options, serve);
}

void describe(CLI::App& app, PlanCommandOptions& plan) {
  describe(app, plan.model);
  app.add_option("--machine", plan.machine_file, "Plan for the computer that this file describes")
      ->type_name("FILE")
      ->check(require_text);
  app.add_flag("--quantisations", plan.quantisations, "Show which published files of Qwen3.8-Flash-Next would fit");
  app.add_flag("--json", plan.json, "Print JSON");
}

constexpr const char* kServerBenchGroup = "OF A RUNNING SERVER";

/// An option of the other kind of benchmark would do nothing, and the user would never know.
void settle_kind(const CLI::App& app, BenchOptions& bench) {
  bench::ServerBenchOptions& server = bench.server;
  for (const CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    if (option->empty() || name == "MODEL" || name == "--context" || name == "--generate" || name == "--api-key")
      continue;
    const bool of_server = option->get_group() == kServerBenchGroup;
    if (of_server && !server.is_asked_for()) fail("{} is for a running server; name one with --url", name);
    if (!of_server && server.is_asked_for()) fail("{} is not for a running server, as with --url or --quality", name);
  }
  server.model = bench.model.name;
  server.context = bench.model.load.context;
  if (app.count("--generate") > 0) server.reply_tokens = bench.generated_tokens;
}

void describe(CLI::App& app, bench::ServerBenchOptions& server) {
  app.option_defaults()->group(kServerBenchGroup);
  app.add_option("--url", server.url, "Measure the OpenAI-compatible server there. MODEL is then its name for one")
      ->type_name("URL")
      ->check(require_text);
  add_list(app, "--api-key", server.api_keys, "Its key")->type_name("K")->envname("VARVE_API_KEY");
  add_choice(app, "--sizes", "4k,32k,128k,256k", "The lengths of the prompts",
             [&](const std::string& text) { server.sizes = bench::parse_sizes(text); });
  app.add_option("--hardware", server.hardware, "What to say that it runs on")->type_name("TEXT")->check(require_text);
  CLI::Option* quality = app.add_flag("--quality", server.quality, "Score its answers, and not its speed");
  app.add_option("--questions", server.questions, "Your own, as JSON Lines")
      ->type_name("FILE")
      ->check(require_text)
      ->needs(quality);
  add_number(app, "--repeats", server.repeats, 1, 100, "Warm runs of each size")
      ->default_str(std::to_string(server.repeats))
      ->excludes(quality);
  add_number(app, "--turns", server.turns, 0, 1000, "Of the agent loop; 0 leaves it out")
      ->default_str(std::to_string(server.turns))
      ->excludes(quality);
  quality->excludes("--generate");
}

void describe(CLI::App& app, BenchOptions& bench) {
  describe(app, bench.model);
  const auto add_count = [&](const std::string& name, int& count, const std::string& help) {
    add_number(app, name, count, 1, 1 << 24, help)->default_str(std::to_string(count));
  };
  add_count("--prompt", bench.prompt_tokens, "Tokens to read");
  add_count("--generate", bench.generated_tokens, "Tokens to write after them; with --url, 256");
  CLI::Option* window = add_number(app, "--window", bench.window, 1, kNarrowRows,
                                   "Write the reply once more, and time that: this many rows a round, all accepted");
  add_number(app, "--replies", bench.replies, 1, kNarrowRows, "Write this many at once, each to a prompt of its own")
      ->excludes(window);
  add_choice(app, "--image", "WxH", "Time the image encoder, on a picture of so many pixels",
             [&](const std::string& text) { bench.image = parse_sides("--image", text); });
  app.add_flag("--stages", bench.stages, "Show each stage's time beside its work and its floor");
  CLI::Option* kernels =
      app.add_flag("--kernels", bench.kernels, "Time single ops at Flash-Next's shapes, without a model");
  app.add_option("--only", bench.only, "Only the ops whose names contain this")->type_name("TEXT")->needs(kernels);
  describe(app, bench.server);
  app.parse_complete_callback([&] { settle_kind(app, bench); });
}

void describe(CLI::App& app, VerifyOptions& verify) {
  describe(app, verify.model);
  add_number(app, "--tokens", verify.tokens, 2, VerifyOptions::kMostTokens, "Most tokens to compare")
      ->default_str(std::to_string(verify.tokens));
  app.add_option("--text", verify.text, "Read this file; else random tokens")->type_name("FILE")->check(require_text);
}

void describe(CLI::App& app, ChatOptions& chat) {
  app.add_option("--system", chat.system, "The system message")->type_name("TEXT");
  app.add_flag("--think,!--no-think", chat.thinking, "Whether the model reasons first; else as its template has it");
  add_temperature(app, chat.temperature, "0 always takes the likeliest token");
  add_number(app, "--max-tokens", chat.max_tokens, 1, 1 << 24, "Most tokens in a reply");
  describe(app, chat.model);
  add_yes(app, chat.model);
}

void describe(CLI::App& app, PullOptions& pull) {
  CLI::Option* model =
      app.add_option("MODEL", pull.model, "A name from the list, or a Hugging Face id: owner/name[:QUANT or :FILE]")
          ->type_name("")
          ->check(require_text);
  app.add_option_function<std::string>(
         "--from", [&pull](const std::string& folder) { pull.from.emplace_back(folder); },
         "Another folder that may hold its files, under any names; may be given again")
      ->trigger_on_parse()
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  app.add_option("--machine", pull.machine_file, "List what fits the computer that this file describes")
      ->type_name("FILE")
      ->check(require_text)
      ->excludes(model);
}

void describe(CLI::App& app, ConnectOptions& connect) {
  app.add_option("CLIENT", connect.client, "claude-code, codex, opencode, hermes, cline or open-webui")
      ->type_name("")
      ->required();
  app.add_flag("--write", connect.write, "Put the settings in the client's file, and keep a backup");
  app.add_option("--url", connect.url, "Where the client finds the server")->type_name("URL")->capture_default_str();
  add_list(app, "--api-key", connect.api_keys, "The server's key")->type_name("K")->envname("VARVE_API_KEY");
  add_tokens(app, "--context", connect.context, 2, "The server's context; else the server is asked");
}

void describe(CLI::App& app, DoctorOptions& doctor) {
  add_lib_dirs(app, doctor.load);
  add_state_dir(app, doctor.load);
}

int run(const PrintText& answer) {
  fmt::print("{}", answer.text);
  return 0;
}
int run(const ServeOptions& options) { return run_serve(options); }
int run(const ChatOptions& options) { return run_chat(options); }
int run(const ConnectOptions& options) { return run_connect(options); }
int run(const PullOptions& options) { return run_pull(options); }
int run(const PlanCommandOptions& options) { return run_plan(options); }
int run(const DoctorOptions& options) { return run_doctor(options); }
int run(const BenchOptions& options) { return run_bench(options); }
int run(const VerifyOptions& options) { return run_verify(options); }

/// Adds a command, which becomes `chosen` if the line names it.
template <class Options>
void offer(CLI::App& app, Command& chosen, const std::string& name, const std::string& help) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, help);
  describe(*command, *options);
  command->footer(examples_of(name));
  command->callback([=, &chosen] {
    if constexpr (std::is_same_v<Options, ServeOptions>) {
      const CLI::Option* file = command->get_option("--config");
      if (file->count() > 0) apply_config(file->as<std::string>(), *command, *options);
    }
    chosen = *options;
  });
}

void offer_config(CLI::App& app, Command& chosen) {
  CLI::App* command = app.add_subcommand("config", "Check a config file, and print it as Varve's own");
  command->footer(examples_of("config"));
  const CLI::Option* file = command->add_option("FILE", "Varve's own, or Strata's")->required()->check(require_text);
  command->callback([&chosen, file] {
    CLI::App serving;
    ServeOptions serve;
    describe(serving, serve);
    chosen = PrintText{apply_config(file->as<std::string>(), serving, serve)};
  });
}

bool names_command(const CLI::App& app, const std::string& word) {
  const auto is_named = [&](const CLI::App* command) { return command->check_name(word); };
  return !app.get_subcommands(is_named).empty() || word == "--help" || word == "-h" || word == "--version";
}

}  // namespace

Command parse_command_line(std::span<const std::string> arguments, const std::string& program) {
  CLI::App app("Serves Qwen3.8-Flash-Next and its smaller siblings. Without a command, varve means varve serve.",
               "varve");
  app.allow_windows_style_options(false);  // /models/a.gguf is a path there too
  app.set_version_flag("--version", "varve " VARVE_VERSION);
  app.require_subcommand(1);
  app.footer(examples_of(""));
  app.get_formatter()->enable_footer_formatting(false);
  app.option_defaults()->take_last();

  Command chosen;
  offer<ServeOptions>(app, chosen, "serve", "Serve a model over an OpenAI-compatible API");
  offer<ChatOptions>(app, chosen, "chat", "Talk to a model in the terminal");
  offer<ConnectOptions>(app, chosen, "connect", "Print or write the settings that point a client at Varve");
  offer<PullOptions>(app, chosen, "pull", "List the models that fit, or download one and print its path");
  offer_config(app, chosen);
  offer<PlanCommandOptions>(app, chosen, "plan", "Show how a model would be run, without loading it");
  offer<BenchOptions>(app, chosen, "bench", "Measure the speed of a model, the kernels or any server, or its answers");
  offer<VerifyOptions>(app, chosen, "verify", "Check the fast path against the reference, op by op");
  offer<DoctorOptions>(app, chosen, "doctor", "Measure this computer, check its graphics cards, and give advice");

  std::vector<std::string> words(arguments.rbegin(), arguments.rend());  // the parser takes them from the back
  if (!words.empty() && words.back() == "help") words.back() = "--help";
  const bool named = !words.empty() && names_command(app, words.back());
  if (!named) words.emplace_back("serve");
  const std::string command = words.back();
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return PrintText{text.str()};
  } catch (const CLI::ParseError& error) {
    fail("{}; see varve {} --help{}", error.what(), command,
         named ? "" : ". Any other command must come first; varve --help lists them");
  }
  if (auto* serve = std::get_if<ServeOptions>(&chosen)) serve->program = program;
  return chosen;
}

int run_command(const Command& command) {
  return std::visit([](const auto& options) { return run(options); }, command);
}

}  // namespace varve
