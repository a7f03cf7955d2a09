#include "engine/draft_source.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "model/sizes.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// Smallest first: a coarser layer guesses as well, and takes less memory.
std::vector<fs::path> candidates_near(const fs::path& model) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(model, ignored).lexically_normal();
  const fs::path folder = fs::is_directory(whole, ignored) ? whole : whole.parent_path();
  std::vector<std::pair<std::uintmax_t, fs::path>> sized;
  for (const fs::path& place : {folder, folder / "MTP", (folder / ".." / "MTP").lexically_normal()}) {
    for (const fs::path& path : fs::directory_iterator(place, ignored)) {
      if (path.filename().string().starts_with("mtp-") && path.extension() == ".gguf") {
        sized.emplace_back(fs::file_size(path, ignored), path);
      }
    }
  }
  std::ranges::sort(sized);
  std::vector<fs::path> paths;
  for (auto& [size, path] : sized) paths.push_back(std::move(path));
  return paths;
}

ModelFile checked(ModelFile file, const ModelConfig& config) {
  measure_draft(file, config);
  return file;
}

}  // namespace

std::optional<ModelFile> find_draft_file(const ModelFile& model, const ModelConfig& config, const DraftChoice& choice) {
  if (choice.kind == DraftChoice::Kind::kNone) return std::nullopt;
  if (choice.kind == DraftChoice::Kind::kFile) return checked(ModelFile::open(choice.file), config);

  std::vector<fs::path> candidates = candidates_near(model.path());
  if (config.draft_layers > 0) candidates.insert(candidates.begin(), model.path());
  for (const fs::path& path : candidates) {
    try {
      return checked(path == model.path() ? model : ModelFile::open(path), config);
    } catch (const Error& error) {
      log_warning("passing over a draft layer: {}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace varve
