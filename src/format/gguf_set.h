#pragma once

#include <filesystem>
#include <vector>

#include "format/model_file.h"

namespace varve {

/// The files of the set that a name such as `x-00002-of-00003.gguf` belongs to, in order; any other name stands alone.
/// Only the name is looked at, since in a download cache a link's target is named by a hash.
std::vector<std::filesystem::path> shard_paths(const std::filesystem::path& any_shard);

/// Whether a file is a GGUF, and not a vision encoder, drafter or importance matrix, going by its name.
bool names_a_model(const std::filesystem::path& path);

/// The first shard of each model in a folder, in order of name.
std::vector<std::filesystem::path> gguf_models_in(const std::filesystem::path& folder);

ModelFile open_gguf_set(const std::filesystem::path& any_shard);

/// Whether it is named as an image encoder's file is: `*mmproj*.gguf`, in any case.
bool names_an_encoder(const std::filesystem::path& path);
/// Where publishers put it for a model in `folder`, the nearest first.
std::vector<std::filesystem::path> encoder_folders(const std::filesystem::path& folder);

/// Whether it is named as a draft layer's file is: `mtp-*.gguf`.
bool names_a_draft_layer(const std::filesystem::path& path);
/// Or as a block drafter's is: `MODEL-DFlash*.gguf` or `dflash*.gguf`, in any case.
bool names_a_block_drafter(const std::filesystem::path& path);
/// Whether the model's name begins with that MODEL.
bool is_named_after(const std::filesystem::path& block_drafter, const std::filesystem::path& model);
/// Where publishers put a draft layer's file for a model in `folder`.
std::vector<std::filesystem::path> draft_folders(const std::filesystem::path& folder);

}  // namespace varve
