#pragma once

#include <filesystem>

namespace varve {

// None of these creates anything.

std::filesystem::path home_folder();

/// Varve's folder for what can be fetched again: ~/.cache/varve, or under $XDG_CACHE_HOME.
std::filesystem::path cache_folder();

/// Varve's folder for what it remembers between runs: ~/.local/state/varve, or under $XDG_STATE_HOME.
std::filesystem::path state_folder();

/// The running program's file.
std::filesystem::path program_path();

}  // namespace varve
