#include "platform/file_times.h"

#include <bit>

#include "platform/windows/system.h"

namespace varve {

void touch_file(const std::filesystem::path& path) {
  const Handle file = owned(CreateFileW(path.c_str(), FILE_WRITE_ATTRIBUTES, 0, nullptr, OPEN_EXISTING, 0, nullptr));
  FILETIME now{};
  GetSystemTimePreciseAsFileTime(&now);
  if (file) SetFileTime(file.get(), nullptr, nullptr, &now);
}

std::int64_t written_at(const std::filesystem::path& path) {
  WIN32_FILE_ATTRIBUTE_DATA facts{};
  if (!GetFileAttributesExW(path.c_str(), GetFileExInfoStandard, &facts)) return INT64_MIN;
  return std::bit_cast<std::int64_t>(facts.ftLastWriteTime);
}

}  // namespace varve
