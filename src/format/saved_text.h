#pragma once

#include <string>
#include <string_view>

namespace varve {

/// Text as an editor may have saved it, without a byte-order mark and with "\n" for every line ending.
std::string plain_text(std::string_view saved);

}  // namespace varve
