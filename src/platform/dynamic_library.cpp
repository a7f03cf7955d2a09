#include "platform/dynamic_library.h"

#include "base/error.h"

namespace varve {

void* DynamicLibrary::address_of(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) fail("{} has no function {}; it may be too old", name_, symbol);
  return address;
}

}  // namespace varve
