#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "app/hub/repository.h"

namespace varve {

/// The file or folder to open for what the user typed: a local path, a name in the catalogue, a Hugging Face id
/// `owner/name[:quant or file]`, or nothing for the small model. All but a path are pulled, with progress on standard
/// error; without `settings`, as the environment has it. Throws Error.
std::filesystem::path resolve_model(std::string_view name, const std::optional<hub::Settings>& settings = {});

/// What a name that is not an existing path means on the hub. Nothing, if it looks like a mistyped path: one with a
/// model file's extension, or in a folder that exists. `hf.co/` in front settles the matter.
std::optional<hub::ModelId> as_hub_id(std::string_view name);

}  // namespace varve
