#include "platform/dynamic_library.h"

#include <dlfcn.h>

#include <utility>

#include "base/error.h"

namespace varve {

DynamicLibrary::DynamicLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("cannot load {}", dlerror());
}

void* DynamicLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

std::filesystem::path DynamicLibrary::file_of(const char* symbol) const {
  Dl_info origin{};
  if (dladdr(find(symbol), &origin) == 0) return {};
  std::error_code ignored;
  return std::filesystem::weakly_canonical(origin.dli_fname, ignored);
}

}  // namespace varve
