#pragma once

#include <filesystem>

#include "app/hub/repository.h"
#include "app/hub/settings.h"
#include "base/log.h"

namespace varve::hub {

/// Makes `target` a copy of `file`, over several connections. It takes that name only when its size and checksum are
/// right; until then the bytes are kept beside it, and this call or a later one goes on from them. Throws Error.
void download(const Settings& settings, const std::string& repository, const RemoteFile& file,
              const std::filesystem::path& target, const Progress& progress);

/// Removes what an unfinished download has left.
void forget_download(const RemoteFile& file, const std::filesystem::path& target);

/// How much more room on the disk that will take.
std::uint64_t bytes_to_download(const RemoteFile& file, const std::filesystem::path& target);

}  // namespace varve::hub
