#include "platform/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "platform/file.h"

namespace varve {

FileLock::FileLock(const std::filesystem::path& path, Kind kind)
    : handle_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  if (handle_ < 0) fail("cannot open {}: {}", path.string(), system_reason());
  held_ = flock(static_cast<int>(handle_), (kind == Kind::kShared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0;
}

FileLock::~FileLock() { close(static_cast<int>(handle_)); }

}  // namespace varve
