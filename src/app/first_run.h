#pragma once

#include <filesystem>
#include <iosfwd>

#include "app/hub/settings.h"
#include "app/model_options.h"

namespace varve {

struct Dialogue {
  std::istream* answers;  ///< Null if nobody is there to ask.
  std::ostream& out;
  bool yes = false;  ///< To every question, in advance.
};

/// Proposes the best model for `machine`, and on a yes downloads it. Otherwise, or if that fails, it offers the small
/// one, which is also the only one that is ever downloaded unasked. Throws Error.
std::filesystem::path first_model(const Machine& machine, const PlanOptions& options, const hub::Settings& settings,
                                  const Dialogue& dialogue);

/// For the commands that a new user starts with: the model named, else the one last served, else `first_model` on this
/// computer and its terminal. The small model is only a stopgap, so having served it settles nothing.
std::filesystem::path locate_or_propose_model(const ModelOptions& options);

}  // namespace varve
