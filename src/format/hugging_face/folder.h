#pragma once

#include <filesystem>

#include "format/model_file.h"

namespace varve::hugging_face {

/// A folder as transformers saves it: config.json, tokenizer.json and safetensors.
ModelFile open_folder(const std::filesystem::path& folder);

}  // namespace varve::hugging_face
