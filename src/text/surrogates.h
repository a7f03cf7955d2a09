#pragma once

#include <string>
#include <string_view>

namespace varve {

/// `json` with U+FFFD for each escape that is half of a surrogate pair, which JavaScript writes when it has cut a text
/// inside an emoji. Nothing moves, so a parser's positions hold for the original.
std::string without_lone_surrogates(std::string_view json);

}  // namespace varve
