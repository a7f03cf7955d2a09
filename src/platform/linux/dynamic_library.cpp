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

}  // namespace varve
