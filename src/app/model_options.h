#pragma once

#include <filesystem>
#include <string>

#include "engine/load.h"

namespace varve {

/// What every command that takes a model is told.
struct ModelOptions {
  std::string name;  // as typed: a file, a folder, a catalogue name or a Hugging Face id; empty if left out
  std::filesystem::path state_dir;
  LoadOptions load;
};

}  // namespace varve
