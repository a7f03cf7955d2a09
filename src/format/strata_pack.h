#pragma once

#include <filesystem>
#include <optional>

#include "format/model_file.h"

namespace varve {

/// Whether a file begins as Strata's packs of DFlash2 do, or is named as they are.
bool is_strata_pack(const std::filesystem::path& path);

/// Of the packs in a folder, a fine-tuned one if there is any, and then the smallest.
std::optional<std::filesystem::path> strata_pack_in(const std::filesystem::path& folder);

/// The pack, as a `dflash` GGUF would hold it. Reads only its index, and fails if the data does not fit that.
ModelFile open_strata_pack(const std::filesystem::path& path);

}  // namespace varve
