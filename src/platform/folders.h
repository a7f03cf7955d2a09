#pragma once

#include <filesystem>

namespace varve {

// None creates anything. All throw Error if they need $HOME and it is not set.

/// The folder that the environment's `variable` names, or else `under_home` in the user's home.
std::filesystem::path user_folder(const char* variable, const char* under_home);

/// Varve's folder for what can be fetched again: ~/.cache/varve, or under $XDG_CACHE_HOME.
std::filesystem::path cache_folder();

/// Varve's folder for what it remembers between runs: ~/.local/state/varve, or under $XDG_STATE_HOME.
std::filesystem::path state_folder();

/// The environment's list of folders that a program's libraries are looked for in, and what stands between those.
struct LibraryPath {
  const char* variable;
  const char* separator;
};
LibraryPath library_path();

}  // namespace varve
