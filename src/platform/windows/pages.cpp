#include "platform/pages.h"

#include <atomic>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

std::atomic<std::uint64_t> large_bytes;

/// A user who has the right to "lock pages in memory" must still switch it on in each process.
bool enable_large_pages() {
  HANDLE token = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token)) return false;
  const Handle open_token(token);
  TOKEN_PRIVILEGES wanted{1, {{{}, SE_PRIVILEGE_ENABLED}}};
  return LookupPrivilegeValueW(nullptr, L"SeLockMemoryPrivilege", &wanted.Privileges[0].Luid) &&
         AdjustTokenPrivileges(token, FALSE, &wanted, 0, nullptr, nullptr) && GetLastError() == ERROR_SUCCESS &&
         GetLargePageMinimum() == kHugePageBytes;
}

/// Null without the right, or if free memory is too fragmented.
void* allocate_large(std::size_t bytes) {
  static const bool allowed = enable_large_pages();
  if (!allowed) return nullptr;
  void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT | MEM_LARGE_PAGES, PAGE_READWRITE);
  if (start != nullptr) large_bytes += bytes;
  return start;
}

/// Reserves a huge page too many, so that the start can be aligned to one.
void* allocate_ordinary(std::size_t bytes) {
  auto* reserved =
      static_cast<std::uint8_t*>(VirtualAlloc(nullptr, bytes + kHugePageBytes, MEM_RESERVE, PAGE_NOACCESS));
  if (reserved != nullptr) {
    std::uint8_t* start = reserved + kHugePageBytes - reinterpret_cast<std::uintptr_t>(reserved) % kHugePageBytes;
    if (VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr) return start;
  }
  const DWORD error = GetLastError();
  if (reserved != nullptr) VirtualFree(reserved, 0, MEM_RELEASE);
  fail("cannot allocate {} of memory: {}", byte_count(bytes), windows_reason(error));
}

}  // namespace

Pages::Pages(std::size_t bytes) {
  if (bytes == 0) return;
  if (bytes > SIZE_MAX / 2) fail("cannot allocate {} of memory", byte_count(bytes));
  void* start = bytes >= kHugePageBytes ? allocate_large(round_up(bytes, kHugePageBytes)) : nullptr;
  if (start == nullptr) start = allocate_ordinary(bytes);
  bytes_ = {static_cast<std::uint8_t*>(start), bytes};
}

Pages::~Pages() {
  if (bytes_.empty()) return;
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(bytes_.data(), &region, sizeof region);
  const bool large = region.AllocationBase == bytes_.data();  // ordinary pages start past their reservation's start
  if (large) large_bytes -= round_up(bytes_.size(), kHugePageBytes);
  VirtualFree(region.AllocationBase, 0, MEM_RELEASE);
}

std::uint64_t large_page_bytes() { return large_bytes; }

}  // namespace varve
