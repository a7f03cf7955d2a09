#pragma once

#include <filesystem>

#include "app/hub/repository.h"
#include "app/hub/settings.h"

namespace varve::hub {

/// The model's first shard, or its folder. Downloads what is missing, with progress on standard error. A model that
/// was pulled before and is still whole needs no network. Throws Error.
std::filesystem::path pull(const Settings& settings, const ModelId& id);

}  // namespace varve::hub
