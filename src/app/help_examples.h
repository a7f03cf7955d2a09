#pragma once

#include <string>
#include <string_view>

namespace varve {

/// What ends a command's --help, or with no command, the program's.
std::string examples_of(std::string_view command);

}  // namespace varve
