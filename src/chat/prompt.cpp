#include "chat/prompt.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"

namespace varve {

std::string Outline::likely_cause(int position) const {
  constexpr std::array<std::string_view, 7> kCauses = {"the effort changed, or it is another conversation",
                                                       "the tools changed",
                                                       "the system text changed",
                                                       "a user's message changed",
                                                       "tool results changed",
                                                       "a reply's thinking was dropped",
                                                       "a reply came back changed"};
  const auto after = std::ranges::upper_bound(sections, position, {}, &Section::start);
  if (after == sections.begin()) return "";
  const Section& section = *std::prev(after);
  return message("{}, in turn {}", kCauses.at(static_cast<std::size_t>(section.part)), section.turn);
}

}  // namespace varve
