#include "app/config/programs.h"

#include <algorithm>
#include <cstdlib>

#include "app/config/reading.h"
#include "base/error.h"
#include "platform/folders.h"
#include "tiers/plan_options.h"

namespace varve::config {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostServers = 64;
constexpr double kShortestTimeout = 0.1, kLongestTimeout = 86'400;

void check_keys(const Field& object, const std::string& name, std::span<const std::string> known) {
  if (object) refuse_unknown_keys(Json::parse(object.object_text()), name + ".", known);
}

/// A port or a switch is often written without quotes.
std::string word_of(const Field& field) {
  return field.is_number() || field.is_flag() ? field.json_or("") : field.text();
}

Program read_program(const Field& entry, const std::string& name, const fs::path& folder) {
  // The keys to this server and to the user's downloads are not another program's business.
  Program program{.command = entry["command"].text(),
                  .variables = {{"VARVE_API_KEY", {}}, {"STRATA_API_KEY", {}}, {"HF_TOKEN", {}}},
                  .folder = entry["cwd"] ? path_from(folder, entry["cwd"].text(), name + ".cwd") : folder.string()};
  if (program.command.empty()) entry["command"].refuse("must not be empty");
  const std::string file = path_from(program.folder, program.command, name + ".command");
  if (fs::path(program.command).has_parent_path()) program.command = file;
  for (const Field& argument : entry["args"].items()) program.arguments.push_back(word_of(argument));
  for (const auto& [variable, value] : entry["env"].members()) {
    if (variable.empty() || variable.find('=') != variable.npos) value.refuse("is not the name of a variable");
    program.variables[std::string(variable)] = value ? std::optional(word_of(value)) : std::nullopt;
  }
  return program;
}

mcp::Endpoint read_endpoint(const Field& entry) {
  mcp::Endpoint endpoint{.url = entry["url"].text()};
  if (!endpoint.url.starts_with("http://") && !endpoint.url.starts_with("https://")) {
    entry["url"].refuse("must start with http:// or https://");
  }
  for (const auto& [header, value] : entry["headers"].members()) {
    const std::string text = word_of(value);
    if (header.empty() || header.find_first_of(": \r\n") != header.npos || text.find_first_of("\r\n") != text.npos) {
      entry["headers"].refuse("must have a word for each name, and one line for each value");
    }
    endpoint.headers[std::string(header)] = text;
  }
  return endpoint;
}

mcp::ServerEntry read_server(std::string_view name, const Field& entry, const std::string& place,
                             const fs::path& folder) {
  check_keys(entry, place, kServerKeys);
  if (static_cast<bool>(entry["command"]) == static_cast<bool>(entry["url"])) {
    entry.refuse("must have either a command or a url");
  }
  mcp::ServerEntry server{.name = std::string(name), .disabled = entry["disabled"].flag_or(false)};
  if (entry["url"]) {
    server.place = read_endpoint(entry);
  } else {
    server.place = read_program(entry, place, folder);
  }
  return server;
}

std::chrono::duration<double> timeout_of(const Field& field, std::chrono::duration<double> usual) {
  return field ? std::chrono::duration<double>(field.number(kShortestTimeout, kLongestTimeout)) : usual;
}

void add_library_folders(const Field& folders, const fs::path& folder, Program& program) {
  std::vector<std::string> list;
  for (const Field& each : folders.items()) list.push_back(path_from(folder, each.text(), "images.lib_dirs"));
  if (list.empty()) return;
  const auto [variable, separator] = library_path();
  const char* ours = std::getenv(variable);
  const std::string rest = program.variables.contains(variable) ? program.variables[variable].value_or("")
                           : ours != nullptr                    ? ours
                                                                : "";
  if (!rest.empty()) list.push_back(rest);
  program.variables[variable] = joined(list, separator);
}

void read_lending(const Field& images, painting::Options& options) {
  using enum painting::GpuPolicy;
  const std::string policy = images["gpu_policy"].text_or("auto"), reload = images["reload"].text_or("lazy");
  if (policy != "auto" && policy != "keep" && policy != "unload")
    images["gpu_policy"].refuse("must be auto, keep or unload");
  if (reload != "lazy" && reload != "eager") images["reload"].refuse("must be lazy or eager");
  options.policy = policy == "auto" ? kAuto : policy == "keep" ? kKeep : kUnload;
  options.reloads_at_once = reload == "eager";
  if (const Field card = images["gpu"]) options.card = static_cast<int>(card.integer(0, kMostCards - 1));
  if (const Field need = images["need_mib"]) options.need_bytes = need.integer(0, 1 << 24) << 20;
}

}  // namespace

mcp::Options read_mcp(const Field& root, const fs::path& folder) {
  mcp::Options options;
  for (const std::string key : {"mcp_servers", "mcpServers"}) {
    for (const auto& [name, entry] : root[key].members()) {
      if (std::ranges::count(options.servers, name, &mcp::ServerEntry::name) > 0) entry.refuse("is there twice");
      if (entry) options.servers.push_back(read_server(name, entry, message("{}.{:.40}", key, name), folder));
      if (options.servers.size() > kMostServers) root[key].refuse(message("has more than {}", kMostServers));
    }
  }
  const Field limits = root["mcp"];
  check_keys(limits, "mcp", kMcpKeys);
  options.timeout = timeout_of(limits["timeout_s"], options.timeout);
  if (const Field most = limits["max_result_chars"]) options.max_result_chars = most.integer(1, 1 << 24);
  if (const Field most = limits["max_rounds"]) options.max_rounds = static_cast<int>(most.integer(1, 1000));
  return options;
}

std::optional<Hook> read_hook(const Field& hook, const fs::path& folder) {
  if (!hook) return std::nullopt;
  check_keys(hook, "before_load", std::vector<std::string>{"command", "args", "env", "cwd", "timeout_s", "strict"});
  return Hook{.program = read_program(hook, "before_load", folder),
              .timeout = timeout_of(hook["timeout_s"], Hook().timeout),
              .strict = hook["strict"].flag_or(false)};
}

std::optional<painting::Options> read_images(const Field& images, const fs::path& folder, const fs::path& state_dir) {
  if (!images) return std::nullopt;
  check_keys(images, "images", kImagesKeys);
  const auto path_at = [&](const char* key) {
    if (images[key].text().empty()) images[key].refuse("must not be empty");
    return path_from(folder, images[key].text(), message("images.{}", key));
  };
  painting::Options options{.program = read_program(images, "images", folder),
                            .diffusion_model = path_at("diffusion_model"),
                            .vae = path_at("vae"),
                            .llm = path_at("llm")};
  add_library_folders(images["lib_dirs"], folder, options.program);
  read_lending(images, options);
  options.name = images["name"].text_or(options.name);
  if (const Field most = images["max_n"]) options.most_images = static_cast<int>(most.integer(1, 64));
  if (const Field side = images["max_side"]) options.longest_side = static_cast<int>(side.integer(256, 8192));
  if (const Field kept = images["keep_files"]) options.kept_files = static_cast<int>(kept.integer(0, 1 << 20));
  options.timeout = timeout_of(images["timeout_s"], options.timeout);
  options.folder =
      images["out_dir"] ? path_at("out_dir") : ((state_dir.empty() ? state_folder() : state_dir) / "images").string();
  return options;
}

}  // namespace varve::config
