#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/hub/settings.h"

namespace varve::hub {

/// `owner/name[:choice]`.
struct ModelId {
  std::string repository;
  std::string choice;  ///< A quantisation such as "Q4_K_M", a GGUF file's name, or empty.

  /// Nothing, if `text` is not of that form.
  static std::optional<ModelId> parse(std::string_view text);
};

struct RemoteFile {
  std::string path;  ///< Relative, and never leading out of its folder.
  std::uint64_t size = 0;
  std::string sha256;  ///< The hub gives one only for large files.
};

std::uint64_t total_size(const std::vector<RemoteFile>& files);

/// The files of the main branch, less any whose name would not be safe to write. Throws Error.
std::vector<RemoteFile> list_files(const Settings& settings, const std::string& repository);

/// The files that make up the model: a GGUF's shards in order and then its draft layer and image encoder, or the parts
/// of a safetensors folder. Throws Error, naming the choices, unless `id` picks exactly one.
std::vector<RemoteFile> choose_files(const ModelId& id, const std::vector<RemoteFile>& files);

}  // namespace varve::hub
