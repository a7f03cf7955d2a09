#pragma once

#include <optional>
#include <string>

namespace varve {

/// For requests that name none, in place of the model's advice.
struct SamplingDefaults {
  std::optional<float> temperature, top_p, min_p, presence_penalty, frequency_penalty, repetition_penalty;
  std::optional<int> top_k;
};

/// What the owner of a server has to say about its replies.
struct Preferences {
  std::optional<std::string> reasoning_effort;  // for requests that name none
  std::optional<float> temperature;             // whatever a request says
  std::optional<int> reasoning_budget;          // in tokens, for requests that name none
  SamplingDefaults sampling;
};

}  // namespace varve
