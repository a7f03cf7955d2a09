#pragma once

// What tests do differently on Linux and on Windows.

#include <filesystem>
#include <string>

namespace varve::testing {

#ifdef _WIN32
inline constexpr const char* kHomeVariable = "USERPROFILE";
inline constexpr bool kMakesLinks = false;  // MinGW's std::filesystem cannot
#else
inline constexpr const char* kHomeVariable = "HOME";
inline constexpr bool kMakesLinks = true;
#endif

/// An empty value removes the variable.
void set_variable(const char* name, const std::string& value);

/// Whether this user may read and write the file, and no other may do anything with it.
bool is_private(const std::filesystem::path& file);

}  // namespace varve::testing
