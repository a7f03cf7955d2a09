#pragma once

#include <cstdint>
#include <filesystem>

namespace varve {

/// A mark on a file that other processes can see, and that vanishes with this object or its process. It keeps no one
/// from reading or writing the file.
class FileLock {
 public:
  enum class Kind { kShared, kExclusive };

  /// Creates the file if need be, and never waits for the lock. Throws Error if the file cannot be opened.
  FileLock(const std::filesystem::path& path, Kind kind);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  /// False if another lock was in the way.
  bool held() const { return held_; }

 private:
  std::intptr_t handle_;
  bool held_ = false;
};

}  // namespace varve
