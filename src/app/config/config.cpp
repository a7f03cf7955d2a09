#include "app/config/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/config/programs.h"
#include "app/config/reading.h"
#include "app/config/strata.h"
#include "gpu/cards.h"
#include "model/config.h"

namespace varve::config {
namespace {

namespace fs = std::filesystem;

std::string key_of(const Option& option) {
  std::string key = option.name;
  std::ranges::replace(key, '-', '_');
  return key;
}

const Option* option_for(std::span<const Option> options, const std::string& key) {
  const auto found = std::ranges::find(options, key, key_of);
  return found != options.end() ? &*found : nullptr;
}

bool is_given(std::span<const Option> options, const std::string& key) {
  const Option* option = option_for(options, key);
  return option != nullptr && option->given;
}

void check_keys(const Json& settings, std::span<const Option> options) {
  if (!settings.contains("version")) {
    fail(R"(it is neither Varve's config, which starts with "version": 1, nor Strata's, which has "args")");
  }
  if (const std::string version = text_of(settings["version"], "version"); version != message("{}", kVersion)) {
    fail("its version is {:.20}, and this release of Varve reads only {}", version, kVersion);
  }
  std::vector<std::string> known = {"version", "mcp", "mcp_servers", "mcpServers", "before_load", "images"};
  std::ranges::transform(options, std::back_inserter(known), key_of);
  refuse_unknown_keys(settings, "", known);
}

/// A model may also be named by its id, and a drafter or an image encoder by a word.
bool names_a_path(const Option& option, const std::string& text, const fs::path& folder) {
  if (option.name == "draft" || option.name == "mmproj") return text != "auto" && text != "none";
  if (option.name != "model") return option.kind == Option::Kind::kPath;
  std::error_code ignored;
  const bool is_a_gguf = text.ends_with(".gguf") && text.find(':') == std::string::npos;
  return is_a_gguf || text.find_first_of(".~/\\") == 0 || text.find(":\\") == 1 || fs::exists(folder / text, ignored);
}

/// What would be typed after the option, each time that it is given.
std::vector<std::string> typed_values(const Option& option, const Json& value, const std::string& origin) {
  std::vector<std::string> items;
  if (value.is_object() && option.name == "sampling") {
    for (const auto& [name, number] : value.items()) {
      if (!number.is_null()) items.push_back(name + "=" + text_of(number, origin + "." + name));
    }
  } else if (option.kind == Option::Kind::kFlag) {
    items.emplace_back(Field(&value, origin).flag_or(false) ? "true" : "false");
  } else {
    items = texts_of(value, origin);
  }
  if (option.repeats || items.size() < 2) return items;
  if (option.name != "device" && option.name != "split" && !option.name.starts_with("vram-")) {
    fail("{} takes one value, not a list", origin);
  }
  return {joined(items, ",")};
}

void take(const Option& option, const std::string& text, const std::string& origin) {
  try {
    option.take(text);
  } catch (const std::exception& error) {
    const std::string_view complaint = error.what();
    const std::string flag = "--" + option.name;
    if (complaint.starts_with(flag)) fail("{}{:.300}", origin, complaint.substr(flag.size()));
    fail("{}: {:.300}", origin, complaint);
  }
}

void give_to_options(Settings& settings, std::span<const Option> options, const fs::path& folder) {
  // A split is for its own cards and model.
  const bool placed = is_given(options, "device") || is_given(options, "model");
  for (const auto& [key, value] : settings.values.items()) {
    const Option* option = option_for(options, key);
    if (option == nullptr || value.is_null()) continue;
    const std::string origin = settings.origins.contains(key) ? settings.origins[key] : key;
    if (option->given || (key == "split" && placed)) {
      settings.report.add(Fate::kOverridden, origin);
      continue;
    }
    for (const std::string& text : typed_values(*option, value, origin)) {
      const bool is_path = !text.empty() && names_a_path(*option, text, folder);
      take(*option, is_path ? path_from(folder, text, origin) : text, origin);
    }
  }
}

Surroundings surroundings_of(std::span<const Option> options, const ServeOptions& serve, const fs::path& folder) {
  return {.folder = folder,
          .is_given = [options](const std::string& key) { return is_given(options, key); },
          .cards =
              [&serve](const std::vector<std::string>& lib_dirs) {
                const std::vector<std::string>& typed = serve.model.load.lib_dirs;
                return gpu::list_cards(typed.empty() ? lib_dirs : typed).cards;
              },
          .layers = [](const std::string& model) { return read_config(ModelFile::open(model)).layers(); }};
}

}  // namespace

std::string apply(const fs::path& path, std::span<const Option> options, ServeOptions& serve) {
  const fs::path folder = fs::absolute(path).parent_path();
  const std::string text = read_text(path);
  try {
    const auto [json, repeated] = parse(text);
    const bool from_strata = is_from_strata(json);
    if (!from_strata && !repeated.empty()) fail("the key {} is there twice; keep one", repeated.front());
    Settings settings = from_strata ? translate(json, surroundings_of(options, serve, folder)) : Settings{json};
    for (const std::string& key : repeated) settings.report.add(Fate::kRepeated, key);

    check_keys(settings.values, options);
    give_to_options(settings, options, folder);
    const Field root(&settings.values, "");
    serve.mcp = read_mcp(root, folder);
    serve.before_load = read_hook(root["before_load"], folder);
    serve.server.images = read_images(root["images"], folder, serve.model.state_dir);
    serve.config_report =
        settings.report.lines(message("reading {}{}", path.string(), from_strata ? ", which is Strata's" : ""));

    std::string own;
    for (const std::string& line : std::span(serve.config_report).subspan(1)) own += "//" + line.substr(1) + '\n';
    return own + settings.values.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace varve::config
