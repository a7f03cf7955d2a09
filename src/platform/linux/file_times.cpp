#include "platform/file_times.h"

namespace varve {

namespace fs = std::filesystem;

void touch_file(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

std::int64_t written_at(const fs::path& path) {
  std::error_code ignored;
  return fs::last_write_time(path, ignored).time_since_epoch().count();
}

}  // namespace varve
