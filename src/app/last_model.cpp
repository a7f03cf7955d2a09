#include "app/last_model.h"

#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "app/model_source.h"
#include "base/log.h"
#include "platform/file.h"
#include "text/utf8.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

// The file has two lines: this one, and the model's path.
constexpr std::string_view kHeader = "varve last-model 1";
constexpr std::string_view kFileName = "last-model";

std::optional<fs::path> last_model(const fs::path& state_dir) {
  const fs::path record = state_dir / kFileName;
  if (!fs::exists(record)) return std::nullopt;

  std::istringstream lines(read_file(record));
  std::string header;
  std::string path;
  std::getline(lines, header);
  std::getline(lines, path);
  if (!trim_end(header).ends_with(kHeader) || trim(path).empty()) {
    fail("{} is not in a format that this version knows; name the model to use", record.string());
  }
  const fs::path model = trim_end(path);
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
  const fs::path draft = state_dir / message("{}.{:08x}", kFileName, std::random_device()());
  try {
    fs::create_directories(state_dir);
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(draft, std::ios::binary);
    out << kHeader << '\n' << fs::absolute(model).string() << '\n';
    out.close();
    fs::rename(draft, state_dir / kFileName);
  } catch (const std::system_error&) {
    log_warning("cannot write to {}, so this model will not be remembered; see --state-dir", state_dir.string());
    std::error_code ignored;
    fs::remove(draft, ignored);
  }
}

}  // namespace varve
