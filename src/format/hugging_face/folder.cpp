#include "format/hugging_face/folder.h"

#include <algorithm>

#include "base/error.h"
#include "format/hugging_face/convert.h"
#include "format/hugging_face/safetensors.h"

namespace varve::hugging_face {

ModelFile open_folder(const std::filesystem::path& folder) {
  Metadata metadata(folder.string());
  convert_config(folder, metadata);
  std::vector<Tensor> tensors = convert_tensors(read_safetensors(folder), metadata);

  const auto needed = [&](std::string_view name, std::string_view stored_name) -> const Tensor& {
    const auto found = std::ranges::find(tensors, name, &Tensor::name);
    if (found == tensors.end()) {
      fail("{} lacks the tensor '{}'. Download the model's whole folder.", folder.string(), stored_name);
    }
    return *found;
  };
  // Without this, a missing head would pass for a tied one.
  if (!metadata.flag_or("general.tied_head", false)) needed("output.weight", "lm_head.weight");
  convert_tokenizer(folder, needed("token_embd.weight", "embed_tokens.weight").rows(), metadata);
  return {folder, std::move(metadata), std::move(tensors)};
}

}  // namespace varve::hugging_face
