#pragma once

#include <cstddef>
#include <map>
#include <optional>

namespace varve {

/// The bytes [first, end) of some memory.
struct ByteRange {
  std::size_t first;
  std::size_t end;

  std::size_t size() const { return end - first; }
  bool operator==(const ByteRange&) const = default;
};

/// Hands out ranges of [0, bytes), each as high as it fits, so that the low end stays free in one piece.
class BlockHeap {
 public:
  explicit BlockHeap(std::size_t bytes);

  /// Nothing if there is no room at or above `floor`.
  std::optional<ByteRange> take(std::size_t bytes, std::size_t floor);
  void give_back(ByteRange range);

  std::size_t free_bytes() const { return free_bytes_; }
  /// Everything below this is free.
  std::size_t lowest_taken() const;

 private:
  std::map<std::size_t, std::size_t> holes_;  // first to end; no two touch
  std::size_t free_bytes_;
};

}  // namespace varve
