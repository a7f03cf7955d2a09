#pragma once

#include <filesystem>
#include <string_view>

namespace varve {

/// The model that is used when none is named.
inline constexpr std::string_view kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The file or folder to open for what the user typed: a local path, a Hugging Face id `owner/name[:quant or file]`,
/// or nothing for the default model. An id is downloaded into the user's cache folder, with progress on standard
/// error, unless it is there already. Throws Error.
std::filesystem::path resolve_model(std::string_view name);

}  // namespace varve
