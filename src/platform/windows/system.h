#pragma once

// What the files of this folder share.

#include <windows.h>

#include <cstdint>
#include <memory>
#include <string>

namespace varve {

struct CloseHandleCall {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseHandleCall>;

/// Null for either of the values by which Windows says that it gave no handle.
inline Handle owned(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

/// Words for an error of Windows: the C library's where it has some, so that messages read alike on both systems.
std::string windows_reason(DWORD error = GetLastError());

/// How much of what `Pages` hold is in large pages.
std::uint64_t large_page_bytes();

}  // namespace varve
