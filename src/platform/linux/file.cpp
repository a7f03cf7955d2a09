#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "platform/file_support.h"

namespace varve {

// O_NONBLOCK, so that a named pipe is refused rather than waited for.
File::File(std::filesystem::path path)
    : path_(std::move(path)), handle_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (handle_ == kClosed) fail("cannot open {}: {}", path_.string(), system_reason());
  struct stat status{};
  if (fstat(static_cast<int>(handle_), &status) != 0 || !S_ISREG(status.st_mode)) {
    close(static_cast<int>(handle_));
    fail("cannot read {}: it is {}", path_.string(), S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

File::~File() {
  if (handle_ != kClosed) close(static_cast<int>(handle_));
}

void File::read(std::uint64_t offset, std::span<std::uint8_t> to) const {
  while (!to.empty()) {
    const ssize_t count = pread(static_cast<int>(handle_), to.data(), to.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {} at byte {}: {}", path_.string(), offset, system_reason());
    if (count == 0) fail("{} is cut short: it ends before byte {}", path_.string(), offset + to.size());
    offset += static_cast<std::uint64_t>(count);
    to = to.subspan(static_cast<std::size_t>(count));
  }
}

void File::prefetch(std::uint64_t offset, std::uint64_t bytes) const {
  if (bytes == 0) return;  // which would mean all the rest
  posix_fadvise(static_cast<int>(handle_), static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_WILLNEED);
}

MappedFile::MappedFile(const File& file) {
  if (file.size() == 0) return;
  const void* address = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, static_cast<int>(file.handle_), 0);
  if (address == MAP_FAILED) fail("cannot map {}: {}", file.path().string(), system_reason());
  bytes_ = {static_cast<const std::uint8_t*>(address), file.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  create_folders_of(path);
  std::string draft = path.string() + ".XXXXXX";
  const int handle = mkostemp(draft.data(), O_CLOEXEC);
  if (handle < 0) fail("cannot write {}: {}", path.string(), system_reason());

  while (!contents.empty()) {
    const ssize_t count = write(handle, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) break;
    if (count > 0) contents.remove_prefix(static_cast<std::size_t>(count));
  }
  const bool replaced = contents.empty() && fsync(handle) == 0 && std::rename(draft.c_str(), path.c_str()) == 0;
  const std::string reason = system_reason();
  close(handle);
  if (replaced) return;
  unlink(draft.c_str());
  fail("cannot write {}: {}", path.string(), reason);
}

}  // namespace varve
