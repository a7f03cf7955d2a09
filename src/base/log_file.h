#pragma once

#include <filesystem>

namespace varve {

/// From now on the log is also added to the end of this file. False if it cannot be opened.
bool copy_log_to(const std::filesystem::path& path);

}  // namespace varve
