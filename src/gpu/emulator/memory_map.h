#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

namespace varve::gpu::emulator {

/// The memory that an emulated card knows of. Any thread may use it.
class MemoryMap {
 public:
  explicit MemoryMap(std::size_t card_bytes) : free_bytes_(card_bytes) {}

  std::size_t free_bytes() const;
  std::uint8_t* allocate_on_card(std::size_t bytes);
  std::uint8_t* allocate_mapped(std::size_t bytes);
  /// False if part of it is pinned already.
  bool pin(std::span<const std::uint8_t> memory);
  /// Ends an allocation or a pin.
  void forget(const std::uint8_t* start);

  /// False for pageable host memory. Throws if the bytes start inside a known range and run past its end.
  bool knows(const void* start, std::size_t bytes) const;

 private:
  struct Free {
    void operator()(std::uint8_t* memory) const;
  };
  struct Range {
    std::size_t bytes;
    bool on_card;
    std::unique_ptr<std::uint8_t, Free> owned;
  };

  std::uint8_t* allocate(std::size_t bytes, bool on_card);

  mutable std::mutex mutex_;
  std::map<const std::uint8_t*, Range> ranges_;
  std::size_t free_bytes_;
};

}  // namespace varve::gpu::emulator
