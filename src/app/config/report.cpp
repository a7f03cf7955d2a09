#include "app/config/report.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace varve::config {

void Report::add(Fate fate, const std::string& name, const std::string& note) {
  std::string entry = message("{:.60}{}", name, note.empty() ? "" : " (" + note + ")");
  std::ranges::replace_if(entry, [](unsigned char letter) { return letter < ' '; }, '?');
  names_[fate].push_back(std::move(entry));
}

std::vector<std::string> Report::lines(std::string title) const {
  constexpr std::size_t kWidth = 116;
  constexpr std::array kHeadings{"not needed",   "left to the planner", "overridden",   "only the last counts",
                                 "no such path", "not known",           "not supported"};
  std::vector<std::string> lines = {std::move(title)};
  for (const auto& [fate, names] : names_) {
    lines.push_back(message("  {}:", kHeadings.at(static_cast<std::size_t>(fate))));
    for (const std::string& name : names) {
      if (lines.back().size() + name.size() > kWidth) lines.emplace_back("   ");
      lines.back() += " " + name + (&name == &names.back() ? "" : ",");
    }
  }
  return lines;
}

}  // namespace varve::config
