#pragma once

#include <cstdint>
#include <vector>

namespace varve {

using TokenId = std::int32_t;
using Tokens = std::vector<TokenId>;

}  // namespace varve
