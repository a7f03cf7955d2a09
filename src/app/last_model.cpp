#include "app/last_model.h"

#include <fstream>
#include <optional>
#include <random>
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

fs::path record_path(const fs::path& state_dir) { return (state_dir.empty() ? state_folder() : state_dir) / kFileName; }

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

}  // namespace

fs::path locate_model(const ModelOptions& options) {
  if (options.name.empty()) {
    if (const std::optional<fs::path> last = last_model(options.state_dir)) return *last;
  }
  return resolve_model(options.name);
}

void remember_model(const fs::path& state_dir, const fs::path& model) {
  fs::path draft;
  try {
    const fs::path record = record_path(state_dir);
    draft = message("{}.{:08x}", record.string(), std::random_device()());
    fs::create_directories(record.parent_path());
    std::ofstream out(draft, std::ios::binary);
    out << kHeader << '\n' << fs::absolute(model).string() << '\n';
    out.close();
    if (!out) fail("cannot write {}: {}", record.string(), system_reason());
    fs::rename(draft, record);
  } catch (const std::runtime_error& error) {
    log_warning("this model will not be remembered ({}); see --state-dir", error.what());
    std::error_code ignored;
    fs::remove(draft, ignored);
  }
}

}  // namespace varve
