#pragma once

#include <filesystem>
#include <optional>

#include "app/model_options.h"

namespace varve {

/// Nothing, if none has been served. Throws Error if it is gone, or its record is not understood.
std::optional<std::filesystem::path> last_model(const std::filesystem::path& state_dir);

/// The file or folder to open: the model named, else the one last served, else the small one. It may be downloaded
/// first. Throws Error.
std::filesystem::path locate_model(const ModelOptions& options);

/// Notes `model` as the one last served. Failing to is only a warning.
void remember_model(const std::filesystem::path& state_dir, const std::filesystem::path& model);

/// The options for a load that starts from the conversations and the ranking of experts in the state folder, and keeps
/// them there.
LoadOptions with_kept_state(const ModelOptions& options);

}  // namespace varve
