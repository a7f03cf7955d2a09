#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/error.h"
#include "base/portable.h"

namespace varve {

inline constexpr std::size_t kDeviceAlignment = 256;

/// Hands out pieces of a span of device memory, stack fashion. It never touches them.
class Arena {
 public:
  /// An arena without memory or limit, to learn from `peak` how much a real one needs.
  Arena() = default;
  explicit Arena(std::span<std::uint8_t> memory)
      : base_(reinterpret_cast<std::uintptr_t>(memory.data())), capacity_(memory.size()) {}

  template <class T>
  T* take(std::size_t count) {
    const std::uintptr_t address = base_ + used_;
    used_ += round_up(count * sizeof(T), kDeviceAlignment);
    require(used_ <= capacity_, "the arena was measured for this work");
    peak_ = std::max(peak_, used_);
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): it may be no real address
  }

  /// The next piece begins `bytes` from the start, whatever has been taken.
  void restart_at(std::size_t bytes) {
    used_ = 0;
    take<std::uint8_t>(bytes);
  }

  std::size_t used() const { return used_; }
  std::size_t peak() const { return peak_; }

  /// Gives back, at its end, whatever was taken during its life.
  class Scope {
   public:
    explicit Scope(Arena& arena) : arena_(arena), used_(arena.used_) {}
    ~Scope() { arena_.used_ = used_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Arena& arena_;
    std::size_t used_;
  };

 private:
  std::uintptr_t base_ = kDeviceAlignment;  // not null, which some ops take to mean "absent"
  std::size_t capacity_ = SIZE_MAX;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
};

}  // namespace varve
