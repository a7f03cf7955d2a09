#include "app/hub/other_programs.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "platform/file.h"
#include "platform/folders.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// Empty if the file is missing or no good, which is for its own program to report.
json object_in(const fs::path& path) {
  constexpr std::uint64_t kMostBytes = 1 << 20;
  std::error_code missing;
  if (fs::file_size(path, missing) > kMostBytes) return json::object();
  try {
    json parsed = json::parse(read_file(path), nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
    return parsed.is_object() ? std::move(parsed) : json::object();
  } catch (const Error&) {
    return json::object();
  }
}

fs::path path_in(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

/// Users move their models freely, and only the arguments in Strata's configs say where to.
void add_folders_of_configs(const fs::path& install, std::vector<fs::path>& folders) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(install, ignored)) {
    if (!path.filename().string().starts_with("strata-") || path.extension() != ".json") continue;
    json config = object_in(path);
    for (const json& argument : config["args"]) {
      const fs::path file = install / path_in(config["cwd"]) / path_in(argument);
      if (file.extension() == ".gguf") folders.push_back(file.parent_path());
    }
  }
}

std::vector<fs::path> strata_folders() {
  const fs::path shared = user_folder("XDG_DATA_HOME", ".local/share") / "strata";
  const fs::path local = user_folder("LOCALAPPDATA", "AppData/Local") / "Strata";
  const fs::path home = user_folder("HOME", "");
  std::vector<fs::path> data = {shared,        local,           home / "Documents/Strata", home / "Strata-data",
                                "Strata-data", "../Strata-data"};
  for (const fs::path& settings : {user_folder("XDG_CONFIG_HOME", ".config") / "strata/settings.json",
                                   user_folder("APPDATA", "AppData/Roaming") / "Strata/settings.json"}) {
    if (const fs::path folder = path_in(object_in(settings)["data_dir"]); !folder.empty()) data.push_back(folder);
  }

  std::vector<fs::path> folders = data;
  for (const fs::path& folder : data) add_folders_of_configs(folder.parent_path() / "Strata", folders);
  for (const fs::path& install :
       {user_folder("STRATA_INSTALL_DIR", ".local/share/strata/install"), local / "install", fs::path(".")}) {
    add_folders_of_configs(install, folders);
  }
  return folders;
}

}  // namespace

std::vector<fs::path> other_programs_folders() {
  try {
    std::vector<fs::path> folders = strata_folders();
    folders.push_back(user_folder("HF_HUB_CACHE", ".cache/huggingface/hub"));
    folders.push_back(user_folder("HF_HOME", ".cache/huggingface") / "hub");
    folders.push_back(user_folder("XDG_CACHE_HOME", ".cache") / "huggingface/hub");
    return folders;
  } catch (const Error&) {
    return {};  // a service may have a cache folder and no home
  }
}

}  // namespace varve::hub
