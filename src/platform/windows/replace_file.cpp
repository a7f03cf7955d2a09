#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "base/error.h"
#include "platform/file.h"
#include "platform/file_support.h"
#include "platform/windows/system.h"

// After windows.h, which it needs.
#include <sddl.h>

namespace varve {
namespace {

namespace fs = std::filesystem;

using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

/// Gives all rights to this process's user, and inherits none for others. Null on failure.
LocalMemory private_rights() {
  alignas(TOKEN_USER) std::array<std::byte, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user{};
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
  const Handle open_token(token);
  DWORD size = 0;
  char* id = nullptr;
  void* rights = nullptr;
  if (GetTokenInformation(token, TokenUser, user.data(), user.size(), &size) &&
      ConvertSidToStringSidA(reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid, &id)) {
    const LocalMemory owned_id(id, LocalFree);
    ConvertStringSecurityDescriptorToSecurityDescriptorA(message("D:P(A;;FA;;;{})", id).c_str(), SDDL_REVISION_1,
                                                         &rights, nullptr);
  }
  return {rights, LocalFree};
}

bool write_all(HANDLE file, std::string_view contents) {
  constexpr std::size_t kMostBytesPerCall = std::size_t{1} << 30;
  for (DWORD count = 0; !contents.empty(); contents.remove_prefix(count)) {
    const auto wanted = static_cast<DWORD>(std::min(contents.size(), kMostBytesPerCall));
    if (!WriteFile(file, contents.data(), wanted, &count, nullptr)) return false;
  }
  return FlushFileBuffers(file);
}

/// Works even while the old file is being read, but not on every file system.
bool rename_as_posix_does(HANDLE file, const std::wstring& target) {
  constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);  // FileRenameInfoEx
  constexpr BOOLEAN kReplaceAsPosix = 3;  // FILE_RENAME_FLAG_REPLACE_IF_EXISTS and _POSIX_SEMANTICS
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + target.size() * sizeof(wchar_t));
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  request->ReplaceIfExists = kReplaceAsPosix;  // the first byte of the flags
  request->FileNameLength = static_cast<DWORD>(target.size() * sizeof(wchar_t));
  std::ranges::copy(target, reinterpret_cast<wchar_t*>(bytes.data() + offsetof(FILE_RENAME_INFO, FileName)));
  return SetFileInformationByHandle(file, kRenameWithFlags, request, static_cast<DWORD>(bytes.size()));
}

}  // namespace

void replace_file(const fs::path& path, std::string_view contents) {
  create_folders_of(path);
  const fs::path target = fs::absolute(path).make_preferred();
  const fs::path draft = fs::path(target) += message(".{:08x}", std::random_device()());
  const LocalMemory rights = private_rights();
  SECURITY_ATTRIBUTES security{sizeof security, rights.get(), FALSE};
  Handle file;
  if (rights) file = owned(CreateFileW(draft.c_str(), GENERIC_WRITE | DELETE, 0, &security, CREATE_NEW, 0, nullptr));
  if (!file) fail("cannot write {}: {}", path.string(), windows_reason());

  const bool written = write_all(file.get(), contents);
  DWORD error = GetLastError();
  if (written && rename_as_posix_does(file.get(), target.native())) return;
  file.reset();
  if (written) {
    if (MoveFileExW(draft.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) return;
    error = GetLastError();
  }
  DeleteFileW(draft.c_str());
  fail("cannot write {}: {}", path.string(), windows_reason(error));
}

}  // namespace varve
