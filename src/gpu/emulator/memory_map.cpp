#include "gpu/emulator/memory_map.h"

#include <cstring>
#include <new>

#include "base/error.h"
#include "ops/arena.h"

namespace varve::gpu::emulator {

void MemoryMap::Free::operator()(std::uint8_t* memory) const {
  ::operator delete(memory, std::align_val_t{kDeviceAlignment});
}

std::size_t MemoryMap::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return free_bytes_;
}

std::uint8_t* MemoryMap::allocate_on_card(std::size_t bytes) { return allocate(bytes, true); }
std::uint8_t* MemoryMap::allocate_mapped(std::size_t bytes) { return allocate(bytes, false); }

std::uint8_t* MemoryMap::allocate(std::size_t bytes, bool on_card) {
  const std::lock_guard lock(mutex_);
  if (on_card) {
    if (bytes > free_bytes_) fail("the emulated card has {} bytes free, and {} are needed", free_bytes_, bytes);
    free_bytes_ -= bytes;
  }
  auto* memory = static_cast<std::uint8_t*>(::operator new(bytes, std::align_val_t{kDeviceAlignment}));
  ranges_.emplace(memory, Range{bytes, on_card, std::unique_ptr<std::uint8_t, Free>(memory)});
  std::memset(memory, on_card ? 0xff : 0, bytes);
  return memory;
}

bool MemoryMap::pin(std::span<const std::uint8_t> memory) {
  const std::lock_guard lock(mutex_);
  auto last = ranges_.lower_bound(memory.data() + memory.size());
  if (last != ranges_.begin()) {
    --last;
    if (std::less{}(memory.data(), last->first + last->second.bytes)) return false;
  }
  return ranges_.emplace(memory.data(), Range{memory.size(), false, nullptr}).second;
}

void MemoryMap::forget(const std::uint8_t* start) {
  const std::lock_guard lock(mutex_);
  const auto range = ranges_.find(start);
  if (range == ranges_.end()) fail("this memory was neither allocated nor pinned by the emulated card");
  if (range->second.on_card) free_bytes_ += range->second.bytes;
  ranges_.erase(range);
}

bool MemoryMap::knows(const void* start, std::size_t bytes) const {
  const std::lock_guard lock(mutex_);
  auto range = ranges_.upper_bound(static_cast<const std::uint8_t*>(start));
  if (range == ranges_.begin()) return false;
  --range;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(start) - reinterpret_cast<std::uintptr_t>(range->first);
  const std::size_t size = range->second.bytes;
  if (offset >= size) return false;
  if (bytes > size - offset) fail("{} bytes at offset {} run past the end of a range of {}", bytes, offset, size);
  return true;
}

}  // namespace varve::gpu::emulator
