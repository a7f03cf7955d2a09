#include "app/typed_values.h"

#include <algorithm>
#include <limits>

#include "app/config/spelling.h"
#include "server/sampling_ranges.h"
#include "text/utf8.h"

namespace varve {
namespace {

constexpr int kMostTokens = 1 << 24;

[[noreturn]] void refuse_sampling(std::string_view name) {
  std::vector<std::string> known = {"top_k"};
  std::string list = known.front();
  for (const SamplingRange& range : kSamplingRanges) list += ", " + known.emplace_back(range.name);
  const std::string meant = config::likely_meant(name, known);
  fail("--sampling has no \"{}\"; {}", name, meant.empty() ? "it has " + list : "did you mean " + meant + "?");
}

}  // namespace

int parse_tokens(std::string_view name, std::string_view text, int least) {
  const std::string lower = to_lower(text);
  const int unit = lower.ends_with('k') ? 1 << 10 : lower.ends_with('m') ? 1 << 20 : 1;
  if (unit == 1) return parse_number(name, text, least, kMostTokens);
  text.remove_suffix(1);
  return unit * parse_number(message("{}, before its {},", name, lower.back()), text, 1, kMostTokens / unit);
}

std::pair<int, int> parse_sides(std::string_view name, std::string_view text) {
  constexpr int kLongest = 8192;
  const std::size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos)
    fail("{} must be a width and a height, such as 1920x1080, not \"{}\"", name, text);
  return {parse_number(name, text.substr(0, cross), 1, kLongest),
          parse_number(name, text.substr(cross + 1), 1, kLongest)};
}

std::vector<std::string> parse_list(std::string_view name, std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find(',', first), text.size());
    if (items.emplace_back(trim(text.substr(first, end - first))).empty()) {
      fail("{} must not be empty, nor have nothing beside a comma", name);
    }
    first = end + 1;
  }
  return items;
}

void parse_sampling(std::string_view text, SamplingDefaults& sampling) {
  for (const std::string_view item : parse_list("--sampling", text)) {
    const std::size_t sign = item.find('=');
    if (sign == item.npos) fail("--sampling takes names and numbers, as in top_p=0.9,top_k=40, not \"{}\"", text);
    const std::string_view name = trim(item.substr(0, sign)), value = trim(item.substr(sign + 1));
    const std::string place = message("--sampling {}", name);
    if (name == "top_k") {
      sampling.top_k = std::max(parse_number(place, value, -1, std::numeric_limits<int>::max()), 0);
      continue;
    }
    const SamplingRange* range = std::ranges::find(kSamplingRanges, name, &SamplingRange::name);
    if (range == std::end(kSamplingRanges)) refuse_sampling(name);
    sampling.*range->preferred = static_cast<float>(parse_number(place, value, range->least, range->most));
  }
}

}  // namespace varve
