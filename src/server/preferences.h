#pragma once

#include <optional>
#include <string>

namespace varve {

/// What the owner of a server has to say about its replies.
struct Preferences {
  std::optional<std::string> reasoning_effort;  // for requests that name none
  std::optional<float> temperature;             // whatever a request says
};

}  // namespace varve
