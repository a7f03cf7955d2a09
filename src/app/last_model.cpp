#include "app/last_model.h"

#include <optional>
#include <sstream>

#include "app/model_source.h"
#include "base/log.h"
#include "format/saved_text.h"
#include "platform/file.h"
#include "platform/folders.h"
#include "text/utf8.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

// The file has two lines: this one, and the model's path.
constexpr std::string_view kHeader = "varve last-model 1";
constexpr std::string_view kFileName = "last-model";

fs::path folder_or_default(const fs::path& state_dir) { return state_dir.empty() ? state_folder() : state_dir; }
fs::path record_path(const fs::path& state_dir) { return folder_or_default(state_dir) / kFileName; }

}  // namespace

std::optional<fs::path> last_model(const fs::path& state_dir) {
  const fs::path record = record_path(state_dir);
  if (!fs::exists(record)) return std::nullopt;

  std::istringstream lines(plain_text(read_file(record)));
  std::string header;
  std::string path;
  std::getline(lines, header);
  std::getline(lines, path);
  if (trim(header) != kHeader || trim(path).empty()) {
    fail("{} is not in a format that this version knows; name the model to use", record.string());
  }
  fs::path model = trim_end(path);
  if (!fs::exists(model)) fail("the model last served, {}, is no longer there; name the model to use", model.string());
  return model;
}

fs::path locate_model(const ModelOptions& options) {
  if (options.name.empty()) {
    if (const std::optional<fs::path> last = last_model(options.state_dir)) return *last;
  }
  return resolve_model(options.name);
}

void remember_model(const fs::path& state_dir, const fs::path& model) {
  try {
    replace_file(record_path(state_dir), message("{}\n{}\n", kHeader, fs::absolute(model).string()));
  } catch (const std::runtime_error& error) {
    log_warning("this model will not be remembered ({}); see --state-dir", error.what());
  }
}

LoadOptions with_kept_state(const ModelOptions& options) {
  LoadOptions load = options.load;
  try {
    load.ranking_folder = folder_or_default(options.state_dir).string();
    load.conversations_folder = (fs::path(load.ranking_folder) / "conversations").string();
  } catch (const Error& error) {
    log_warning("conversations and the ranking of experts will not be kept ({}); see --state-dir", error.what());
  }
  return load;
}

}  // namespace varve
