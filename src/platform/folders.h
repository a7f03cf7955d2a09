#pragma once

#include <filesystem>

namespace varve {

// Neither creates anything. Both throw Error if they need $HOME and it is not set.

/// Varve's folder for what can be fetched again: ~/.cache/varve, or under $XDG_CACHE_HOME.
std::filesystem::path cache_folder();

/// Varve's folder for what it remembers between runs: ~/.local/state/varve, or under $XDG_STATE_HOME.
std::filesystem::path state_folder();

}  // namespace varve
