#pragma once

// When a file was last written, to a microsecond or better. MinGW's std::filesystem knows only whole seconds.

#include <cstdint>
#include <filesystem>

namespace varve {

/// Makes it now, if it can.
void touch_file(const std::filesystem::path& path);

/// In the system's own units, which serve only for ordering. The least value if the file is gone.
std::int64_t written_at(const std::filesystem::path& path);

}  // namespace varve
