#pragma once

// Values as they are typed after an option, which `name` is. All throw Error.

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "server/preferences.h"
#include "text/numbers.h"

namespace varve {

/// In decimal.
template <class T>
T parse_number(std::string_view name, std::string_view text, T least, T most) {
  if (const std::optional<T> value = number_within(text, least, most)) return *value;
  fail("{} must be a {} from {} to {}, not \"{}\"", name, std::is_integral_v<T> ? "whole number" : "number", least,
       most, text);
}

/// A whole number, which k multiplies by 1,024 and m by 1,048,576.
int parse_tokens(std::string_view name, std::string_view text, int least);

/// A width and a height, such as "1920x1080".
std::pair<int, int> parse_sides(std::string_view name, std::string_view text);

/// What stands between the commas.
std::vector<std::string> parse_list(std::string_view name, std::string_view text);

/// Sets those that a list such as "temperature=0.6,top_k=40" names.
void parse_sampling(std::string_view text, SamplingDefaults& sampling);

}  // namespace varve
