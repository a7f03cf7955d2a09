#pragma once

#include <optional>
#include <string_view>

#include "engine/sampling.h"
#include "server/preferences.h"

namespace varve {

/// A number that a request may give, and that the owner of a server may give a default for.
struct SamplingRange {
  std::string_view name;
  float Sampling::* value;
  std::optional<float> SamplingDefaults::* preferred;
  double least, most;
  std::string_view other_name = name;  // in requests
};

inline constexpr SamplingRange kTemperatureRange{"temperature", &Sampling::temperature, &SamplingDefaults::temperature,
                                                 0, 2};

inline constexpr SamplingRange kSamplingRanges[] = {
    kTemperatureRange,
    {"top_p", &Sampling::top_p, &SamplingDefaults::top_p, 0, 1},
    {"min_p", &Sampling::min_p, &SamplingDefaults::min_p, 0, 1},
    {"presence_penalty", &Sampling::presence_penalty, &SamplingDefaults::presence_penalty, -2, 2},
    {"frequency_penalty", &Sampling::frequency_penalty, &SamplingDefaults::frequency_penalty, -2, 2},
    {"repetition_penalty", &Sampling::repetition_penalty, &SamplingDefaults::repetition_penalty, 0.01, 10,
     "repeat_penalty"},
};

}  // namespace varve
