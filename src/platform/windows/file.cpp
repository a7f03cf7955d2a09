#include "platform/file.h"

#include <algorithm>

#include "base/error.h"
#include "platform/file_support.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

constexpr std::size_t kMostBytesPerCall = std::size_t{1} << 30;
constexpr std::uint64_t kViewAlignment = 65536;

// As on Linux, others may write, rename or remove a file while it is open.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

HANDLE as_handle(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

/// Null on failure. A view keeps its file open.
void* map_view(HANDLE file, std::uint64_t offset, std::uint64_t bytes) {
  const Handle section = owned(CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (!section) return nullptr;
  return MapViewOfFile(section.get(), FILE_MAP_READ, static_cast<DWORD>(offset >> 32), static_cast<DWORD>(offset),
                       bytes);
}

}  // namespace

// Overlapped, or the reads of different threads would wait for each other.
File::File(std::filesystem::path path) : path_(std::move(path)), handle_(kClosed) {
  Handle file =
      owned(CreateFileW(path_.c_str(), GENERIC_READ, kShareAll, nullptr, OPEN_EXISTING, FILE_FLAG_OVERLAPPED, nullptr));
  if (!file) {
    const std::string reason = windows_reason();
    if (std::error_code ignored; is_directory(path_, ignored)) fail("cannot read {}: it is a folder", path_.string());
    fail("cannot open {}: {}", path_.string(), reason);
  }
  LARGE_INTEGER size{};
  if (GetFileType(file.get()) != FILE_TYPE_DISK || !GetFileSizeEx(file.get(), &size)) {
    fail("cannot read {}: it is not a regular file", path_.string());
  }
  size_ = static_cast<std::uint64_t>(size.QuadPart);
  handle_ = reinterpret_cast<std::intptr_t>(file.release());
}

File::~File() {
  if (handle_ != kClosed) CloseHandle(as_handle(handle_));
}

void File::read(std::uint64_t offset, std::span<std::uint8_t> to) const {
  const Handle done = owned(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  if (!done) fail("cannot read {}: {}", path_.string(), windows_reason());
  while (!to.empty()) {
    OVERLAPPED request{};
    request.Offset = static_cast<DWORD>(offset);
    request.OffsetHigh = static_cast<DWORD>(offset >> 32);
    request.hEvent = done.get();
    const auto wanted = static_cast<DWORD>(std::min(to.size(), kMostBytesPerCall));
    DWORD count = 0;
    const bool started =
        ReadFile(as_handle(handle_), to.data(), wanted, nullptr, &request) || GetLastError() == ERROR_IO_PENDING;
    if (!(started && GetOverlappedResult(as_handle(handle_), &request, &count, TRUE))) {
      const DWORD error = GetLastError();
      if (error != ERROR_HANDLE_EOF)
        fail("cannot read {} at byte {}: {}", path_.string(), offset, windows_reason(error));
    }
    if (count == 0) fail("{} is cut short: it ends before byte {}", path_.string(), offset + to.size());
    offset += count;
    to = to.subspan(count);
  }
}

// Only mapped memory can be fetched ahead. What arrives stays in the system's cache after the view has gone.
void File::prefetch(std::uint64_t offset, std::uint64_t bytes) const {
  if (bytes == 0 || offset >= size_) return;
  bytes = std::min(bytes, size_ - offset);
  const std::uint64_t lead = offset % kViewAlignment;
  auto* view = static_cast<std::uint8_t*>(map_view(as_handle(handle_), offset - lead, lead + bytes));
  if (view == nullptr) return;
  WIN32_MEMORY_RANGE_ENTRY range{view + lead, bytes};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
  UnmapViewOfFile(view);
}

MappedFile::MappedFile(const File& file) {
  if (file.size() == 0) return;
  const void* address = map_view(as_handle(file.handle_), 0, file.size());
  if (address == nullptr) fail("cannot map {}: {}", file.path().string(), windows_reason());
  bytes_ = {static_cast<const std::uint8_t*>(address), file.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

}  // namespace varve
