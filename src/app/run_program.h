#pragma once

#include <string>
#include <vector>

namespace varve {

/// All of main(): runs a command line, the program's name first. Returns the exit status, and logs any error.
int run_program(const std::vector<std::string>& words);

}  // namespace varve
