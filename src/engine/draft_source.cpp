#include "engine/draft_source.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "format/gguf_set.h"
#include "format/strata_draft.h"
#include "format/strata_pack.h"
#include "model/sizes.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// Smallest first: a coarser drafter guesses as well, and takes less memory.
std::vector<fs::path> files_in(const std::vector<fs::path>& folders, bool (*wanted)(const fs::path&)) {
  std::error_code ignored;
  std::vector<std::pair<std::uintmax_t, fs::path>> sized;
  for (const fs::path& folder : folders) {
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
      if (wanted(path)) sized.emplace_back(fs::file_size(path, ignored), path);
    }
  }
  std::ranges::sort(sized);
  std::vector<fs::path> paths;
  for (auto& [size, path] : sized) paths.push_back(std::move(path));
  return paths;
}

/// A block drafter that bears another name may have been trained for another model of the same shape.
std::vector<fs::path> candidates_for(const fs::path& model, bool has_own_layer) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(model, ignored).lexically_normal();
  const fs::path folder = fs::is_directory(whole, ignored) ? whole : whole.parent_path();
  const fs::path strata_data = (folder / "../..").lexically_normal();  // Strata keeps a model in DATA/models/NAME

  std::vector<fs::path> paths, last;
  for (const fs::path& path : files_in({folder}, names_a_block_drafter)) {
    (is_named_after(path, whole) ? paths : last).push_back(path);
  }
  if (has_own_layer) paths.push_back(model);
  std::ranges::copy(files_in(draft_folders(folder), names_a_draft_layer), std::back_inserter(paths));
  if (const auto layer = strata_draft_folder(strata_data / "mtp" / "rt")) paths.push_back(*layer);
  if (const auto pack = strata_pack_in(strata_data / "dflash2")) paths.push_back(*pack);
  paths.insert(paths.end(), last.begin(), last.end());
  return paths;
}

ModelFile open_draft(const fs::path& path, const ModelFile& model) {
  if (const std::optional<fs::path> folder = strata_draft_folder(path))
    return open_strata_draft(*folder, model.metadata());
  const fs::path file = strata_pack_in(path).value_or(path);
  return is_strata_pack(file) ? open_strata_pack(file) : ModelFile::open(file);
}

ModelFile checked(ModelFile file, const ModelConfig& config) {
  with_drafter({.config = config}, file);
  return file;
}

}  // namespace

std::optional<ModelFile> find_draft_file(const ModelFile& model, const ModelConfig& config, const FileChoice& choice) {
  if (choice.kind == FileChoice::Kind::kNone) return std::nullopt;
  if (choice.kind == FileChoice::Kind::kFile) return checked(open_draft(choice.file, model), config);

  for (const fs::path& path : candidates_for(model.path(), config.draft_layers > 0)) {
    try {
      return checked(path == model.path() ? model : open_draft(path, model), config);
    } catch (const Error& error) {
      log_warning("passing over a drafter: {}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace varve
