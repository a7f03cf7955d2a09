#include "engine/model_identity.h"

#include <set>
#include <string>

#include "base/error.h"
#include "tiers/ranking_files.h"
#include "tiers/residence.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

std::string describe(const ModelFile& file) {
  std::set<fs::path> paths;
  for (const Tensor& tensor : file.tensors()) paths.insert(tensor.path());
  std::string text;
  std::error_code ignored;
  for (const fs::path& path : paths) {
    text += message("{} {} {}\n", fs::weakly_canonical(path, ignored).string(), fs::file_size(path, ignored),
                    fs::last_write_time(path, ignored).time_since_epoch().count());
  }
  // A Hugging Face folder keeps its settings apart from its tensors.
  for (const auto& [key, value] : file.metadata().entries()) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) text += message("{} {}\n", key, *integer);
    if (const auto* number = std::get_if<double>(&value)) text += message("{} {}\n", key, *number);
  }
  return text;
}

}  // namespace

std::uint64_t model_identity(const ModelFile& file, const std::optional<ModelFile>& draft_file,
                             std::span<const StagePlace> places, const Shortcuts& shortcuts) {
  std::string text = message("{}draft\n{}", describe(file), draft_file ? describe(*draft_file) : "");
  for (const StagePlace& place : places) {
    if (place.layers.first > 0) text += message("from layer {}\n", place.layers.first);
    text += message("{} {}\n", place.residence->device().name(), static_cast<int>(place.residence->kv_type()));
  }
  for (const Shortcuts& shortcut : each_alone(shortcuts)) text += name_of(shortcut) + '\n';
  return fingerprint({reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
}

}  // namespace varve
