#pragma once

#include <span>
#include <string>

#include "engine/request.h"

namespace varve {

/// Where and why the cache ended early for a prompt with these landmarks, without any of its text. Empty if all that
/// had to be read is new.
std::string cause_of_miss(const Started& started, std::span<const Landmark> landmarks);

}  // namespace varve
