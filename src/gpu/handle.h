#pragma once

// Between a Driver's handles and the pointers that they stand for.

#include <cstdint>

namespace varve::gpu {

template <class Handle, class T>
Handle to_handle(T* pointer) {
  return Handle{reinterpret_cast<std::uintptr_t>(pointer)};
}

template <class T, class Handle>
T* from_handle(Handle handle) {
  return reinterpret_cast<T*>(static_cast<std::uintptr_t>(handle));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace varve::gpu
