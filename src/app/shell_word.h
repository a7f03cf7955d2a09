#pragma once

#include <string>
#include <string_view>

namespace varve {

/// `text` as one word of a command that is printed for the user to paste, quoted only as far as it must be.
std::string shell_word(std::string_view text);

}  // namespace varve
