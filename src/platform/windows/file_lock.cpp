#include "platform/file_lock.h"

#include "base/error.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

/// Locked bytes cannot be read, so the lock is on one that lies far past the end of the file.
OVERLAPPED locked_byte() {
  OVERLAPPED place{};
  place.OffsetHigh = DWORD{1} << 30;
  return place;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path, Kind kind) {
  Handle file = owned(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                  nullptr, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) fail("cannot open {}: {}", path.string(), windows_reason());
  OVERLAPPED place = locked_byte();
  const DWORD flags = LOCKFILE_FAIL_IMMEDIATELY | (kind == Kind::kShared ? 0 : LOCKFILE_EXCLUSIVE_LOCK);
  held_ = LockFileEx(file.get(), flags, 0, 1, 0, &place);
  handle_ = reinterpret_cast<std::intptr_t>(file.release());
}

// Closing alone would free it only some time later.
FileLock::~FileLock() {
  const Handle file(reinterpret_cast<HANDLE>(handle_));
  OVERLAPPED place = locked_byte();
  if (held_) UnlockFileEx(file.get(), 0, 1, 0, &place);
}

}  // namespace varve
