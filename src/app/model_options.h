#pragma once

#include <filesystem>
#include <string>

#include "engine/load.h"

namespace varve {

/// What every command that takes a model is told.
struct ModelOptions {
  std::string name;                 // as typed: a file, a folder or a Hugging Face id; empty if left out
  std::filesystem::path state_dir;  // empty for the user's own
  LoadOptions load;
  bool yes = false;  // to what a first run proposes
};

}  // namespace varve
