#pragma once

#include <filesystem>

#include "app/hub/catalogue.h"
#include "app/hub/repository.h"
#include "app/hub/settings.h"

namespace varve::hub {

/// The model's first shard, or its folder. Downloads what this computer lacks, with progress on standard error. A model
/// that was pulled before and is still whole needs no network. Throws Error.
std::filesystem::path pull(const Settings& settings, const ModelId& id);

/// The same, and its companions. A companion that cannot be had is only a warning.
std::filesystem::path pull(const Settings& settings, const CatalogueEntry& entry);

/// Whether the model itself was pulled before, or files of its known sizes are on this computer.
bool seems_at_hand(const Settings& settings, const CatalogueEntry& entry);

/// Where a repository's files go.
inline std::filesystem::path folder_of(const Settings& settings, const ModelId& id) {
  return settings.folder / id.repository;
}

}  // namespace varve::hub
