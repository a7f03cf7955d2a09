#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "base/log_file.h"

namespace varve {
namespace {

std::atomic<std::FILE*> log_file = nullptr;  // never closed, since any thread may be writing

}  // namespace

bool copy_log_to(const std::filesystem::path& path) {
  log_file = std::fopen(path.string().c_str(), "a");
  return log_file != nullptr;
}

void log_line(std::string_view line) {
  // A full disk costs the file its lines, and nothing more.
  if (std::FILE* file = log_file) {
    std::fputs(message("{}\n", line).c_str(), file);
    std::fflush(file);
  }
  fmt::print(stderr, "{}\n", line);
}

std::string byte_count(std::uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return message("{:.{}f} {}", value, unit > 0 && value < 100 ? 1 : 0, kUnits.at(unit));
}

}  // namespace varve
