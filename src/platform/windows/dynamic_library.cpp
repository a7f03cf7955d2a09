#include "platform/dynamic_library.h"

#include <utility>

#include "base/error.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

/// A library that is named by its path finds those that it needs in its own folder.
HMODULE load(std::filesystem::path path) {
  if (!path.has_parent_path()) return LoadLibraryW(path.c_str());
  return LoadLibraryExW(absolute(path.make_preferred()).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}

}  // namespace

DynamicLibrary::DynamicLibrary(std::string name) : name_(std::move(name)), handle_(load(name_)) {
  if (handle_ == nullptr) fail("cannot load {}: {}", name_, windows_reason());
}

void* DynamicLibrary::find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

std::filesystem::path DynamicLibrary::file_of(const char* symbol) const {
  constexpr DWORD kLongestPath = 32768;
  if (find(symbol) == nullptr) return {};
  std::wstring name(kLongestPath, L'\0');
  name.resize(GetModuleFileNameW(static_cast<HMODULE>(handle_), name.data(), kLongestPath));
  std::error_code ignored;
  return std::filesystem::weakly_canonical(name, ignored);
}

}  // namespace varve
