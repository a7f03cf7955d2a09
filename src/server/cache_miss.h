#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/request.h"

namespace varve {

/// Guesses what a client changed, from the position of the first token that differs. It quotes no text, and may give
/// nothing.
using LikelyCause = std::function<std::string(int position)>;

/// Where and why the cache ended early for a prompt with these landmarks, without any of its text. Empty if all that
/// had to be read is new.
std::string cause_of_miss(const Started& started, std::span<const Landmark> landmarks,
                          const LikelyCause& likely_cause = {});

}  // namespace varve
