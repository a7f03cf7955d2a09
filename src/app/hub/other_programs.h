#pragma once

#include <filesystem>
#include <vector>

namespace varve::hub {

/// Where Strata and Hugging Face's own tools keep models for this user. Not all of these exist.
std::vector<std::filesystem::path> other_programs_folders();

}  // namespace varve::hub
