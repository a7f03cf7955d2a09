#pragma once

// Reading /proc and /sys, which lie under `root`. Any of their files may be absent.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve {

/// The rest of the first line that starts with `key`, without the colon and spaces that follow the key.
std::optional<std::string> system_text(const std::filesystem::path& file, std::string_view key = {});

/// The number that `system_text` starts with.
std::optional<std::uint64_t> system_number(const std::filesystem::path& file, std::string_view key = {});

/// The folders of this process's control group and its ancestors, any of which may set a limit for `controller`.
std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root, std::string_view controller);

}  // namespace varve
