#include "base/log.h"

#include <array>
#include <cstdio>

namespace varve {

void log_line(std::string_view line) { fmt::print(stderr, "{}\n", line); }

std::string byte_count(std::uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return message("{:.{}f} {}", value, unit > 0 && value < 100 ? 1 : 0, kUnits.at(unit));
}

}  // namespace varve
