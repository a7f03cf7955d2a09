#pragma once

#include <charconv>
#include <limits>
#include <optional>
#include <string_view>

namespace varve {

/// Nothing unless all of `text` is a decimal number from `least` to `most`.
template <class Number>
std::optional<Number> number_within(std::string_view text, Number least = std::numeric_limits<Number>::lowest(),
                                    Number most = std::numeric_limits<Number>::max()) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool good = error == std::errc{} && end == text.data() + text.size() && value >= least && value <= most;
  return good ? std::optional(value) : std::nullopt;
}

}  // namespace varve
