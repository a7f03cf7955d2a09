#pragma once

// A config file is another way to give the options of `varve serve`. Strata's is first translated to Varve's own.

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "app/serve_command.h"

namespace varve::config {

/// An option of the command line, as a file reaches it.
struct Option {
  enum class Kind { kValue, kPath, kFlag };

  std::string name;  // without its first dashes
  Kind kind = Kind::kValue;
  bool repeats = false;
  bool given = false;                            // already, and so the file's value is passed over
  std::function<void(const std::string&)> take;  // as it would be typed; throws if it is no good
};

/// Gives the file's values to `options`, and puts in `serve` what only a file can say, and the report. Returns the file
/// as Varve's own. Changes no file. Throws Error.
std::string apply(const std::filesystem::path& path, std::span<const Option> options, ServeOptions& serve);

}  // namespace varve::config
