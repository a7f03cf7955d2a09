#pragma once

#include <span>
#include <string>
#include <string_view>

namespace varve::config {

/// The one of `known` that `word` is a slip or a longer or shorter name for. Empty if none is near.
std::string likely_meant(std::string_view word, std::span<const std::string> known);

}  // namespace varve::config
