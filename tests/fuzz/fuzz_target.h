#pragma once

#include <string>
#include <string_view>
#include <vector>

// A fuzz target is a file NAME_fuzz.cpp that defines these two, and a line in this folder's CMakeLists.txt.

namespace varve::testing {

/// Good inputs to start from.
std::vector<std::string> fuzz_seeds();

/// Gives `input` to a parser, and checks what must hold for any input with `require`. It catches the refusals that are
/// allowed; any other exception is a finding.
void fuzz_one(std::string_view input);

}  // namespace varve::testing
