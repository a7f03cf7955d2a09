#include "format/model_file.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "format/gguf_set.h"
#include "format/hugging_face/folder.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

ModelFile open_folder(const fs::path& folder) {
  const std::vector<fs::path> models = gguf_models_in(folder);
  if (models.size() == 1) return open_gguf_set(models.front());
  if (models.size() > 1) {
    std::string names;
    for (const fs::path& model : models) names += "\n  " + model.string();
    fail("{} holds {} models. Name one of them:{}", folder.string(), models.size(), names);
  }
  std::error_code error;
  if (fs::exists(folder / "config.json", error)) return hugging_face::open_folder(folder);
  fail("{} holds neither a GGUF model nor a config.json. Name the model's file, or the folder that it is directly in.",
       folder.string());
}

}  // namespace

ModelFile ModelFile::open(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return open_folder(path);
  if (!fs::exists(path, error) && !error) {
    fail("{} does not exist. Give the path of a .gguf file or of a model's folder.", path.string());
  }
  if (path.extension() == ".safetensors") {
    fail("{} holds weights alone. Give the folder that has it together with config.json and tokenizer.json.",
         path.string());
  }
  return open_gguf_set(path);
}

ModelFile::ModelFile(fs::path path, Metadata metadata, std::vector<Tensor> tensors)
    : path_(std::move(path)), metadata_(std::move(metadata)), tensors_(std::move(tensors)) {
  std::ranges::sort(tensors_, {}, &Tensor::name);
  const auto twice = std::ranges::adjacent_find(tensors_, {}, &Tensor::name);
  if (twice != tensors_.end()) {
    fail("The tensor '{}' is in both {} and {}. Download all the shards again, from one release.", twice->name(),
         twice[0].path().string(), twice[1].path().string());
  }
}

const Tensor* ModelFile::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors_, name, std::less<>(), &Tensor::name);
  return found != tensors_.end() && found->name() == name ? &*found : nullptr;
}

const Tensor& ModelFile::tensor(std::string_view name) const {
  const Tensor* found = find(name);
  if (found == nullptr) {
    fail("{} lacks the tensor '{}'. Use a complete model from its publisher.", path_.string(), name);
  }
  return *found;
}

std::uint64_t ModelFile::size_bytes() const {
  std::uint64_t total = 0;
  for (const Tensor& each : tensors_) total += each.size_bytes();
  return total;
}

}  // namespace varve
