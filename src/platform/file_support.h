#pragma once

// What each system's side of file.h builds on.

#include <cstdint>
#include <filesystem>

namespace varve {

/// The handle of a `File` that has been moved from.
inline constexpr std::intptr_t kClosed = -1;

void create_folders_of(const std::filesystem::path& path);

}  // namespace varve
