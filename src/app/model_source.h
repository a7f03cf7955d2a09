#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "app/hub/repository.h"

namespace varve {

/// The model that is used when none is named.
inline constexpr std::string_view kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The file or folder to open for what the user typed: a local path, a Hugging Face id `owner/name[:quant or file]`,
/// or nothing for the default model. An id is downloaded into the user's cache folder, with progress on standard
/// error, unless it is there already. Throws Error.
std::filesystem::path resolve_model(std::string_view name);

/// What a name that is not an existing path means on the hub. Nothing, if it looks like a mistyped path: one with a
/// model file's extension, or in a folder that exists. `hf.co/` in front settles the matter.
std::optional<hub::ModelId> as_hub_id(std::string_view name);

}  // namespace varve
