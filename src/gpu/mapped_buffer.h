#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "gpu/driver.h"

namespace varve::gpu {

/// Host memory that the card reaches too. It grows to the largest size asked for, and lasts as long as the driver.
template <class T>
class MappedBuffer {
 public:
  explicit MappedBuffer(Driver& driver) : driver_(driver) {}

  /// The contents are lost if it grows, so the card must have finished with them.
  std::span<T> resize(std::size_t count) {
    if (count > capacity_) {
      std::uint8_t* old = std::exchange(memory_, driver_.allocate_mapped(std::bit_ceil(count) * sizeof(T)));
      capacity_ = std::bit_ceil(count);
      if (old != nullptr) driver_.release(old);
    }
    size_ = count;
    return span();
  }

  std::span<T> span() const { return {reinterpret_cast<T*>(memory_), size_}; }
  T& operator[](std::size_t index) const { return span()[index]; }

 private:
  Driver& driver_;
  std::uint8_t* memory_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t size_ = 0;
};

}  // namespace varve::gpu
