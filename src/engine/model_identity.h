#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "format/model_file.h"
#include "model/stage_place.h"
#include "tiers/plan_options.h"

namespace varve {

/// A fingerprint of all that decides what a checkpoint holds. It reads no weights: a file that is moved or replaced
/// counts as another.
std::uint64_t model_identity(const ModelFile& file, const std::optional<ModelFile>& draft_file,
                             std::span<const StagePlace> places, const Shortcuts& shortcuts);

}  // namespace varve
