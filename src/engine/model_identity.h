#pragma once

#include <cstdint>
#include <optional>

#include "format/model_file.h"
#include "tiers/plan_options.h"
#include "tiers/residence.h"

namespace varve {

/// A fingerprint of all that decides what a checkpoint holds. It reads no weights: a file that is moved or replaced
/// counts as another.
std::uint64_t model_identity(const ModelFile& file, const std::optional<ModelFile>& draft_file,
                             const Residence& residence, const Shortcuts& shortcuts);

}  // namespace varve
