#pragma once

// Running stable-diffusion.cpp.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "server/painting/options.h"
#include "server/painting/order.h"

namespace varve::painting {

/// The VRAM that it is expected to take. Throws Error if one of its files is missing.
std::uint64_t vram_needed(const Options& options, const Order& order);

/// Returns the PNGs that it writes to `folder`, which is empty. It is ended once it is no longer `wanted`. Throws
/// Error.
std::vector<std::string> diffuse(const Options& options, const Order& order, const std::filesystem::path& folder,
                                 const std::function<bool()>& wanted);

}  // namespace varve::painting
