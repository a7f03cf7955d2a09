#include "tiers/block_heap.h"

#include <iterator>

namespace varve {

BlockHeap::BlockHeap(std::size_t bytes) : free_bytes_(bytes) {
  if (bytes > 0) holes_[0] = bytes;
}

std::optional<ByteRange> BlockHeap::take(std::size_t bytes, std::size_t floor) {
  for (auto hole = holes_.rbegin(); hole != holes_.rend(); ++hole) {
    const auto [first, end] = *hole;
    if (end - first < bytes) continue;
    const ByteRange range{end - bytes, end};
    if (range.first < floor) break;
    if (range.first == first) {
      holes_.erase(first);
    } else {
      hole->second = range.first;
    }
    free_bytes_ -= bytes;
    return range;
  }
  return std::nullopt;
}

void BlockHeap::give_back(ByteRange range) {
  free_bytes_ += range.size();
  auto above = holes_.lower_bound(range.end);
  if (above != holes_.end() && above->first == range.end) {
    range.end = above->second;
    above = holes_.erase(above);
  }
  if (above != holes_.begin() && std::prev(above)->second == range.first) range.first = std::prev(above)->first;
  holes_[range.first] = range.end;
}

std::size_t BlockHeap::lowest_taken() const {
  const auto lowest = holes_.find(0);
  return lowest == holes_.end() ? 0 : lowest->second;
}

}  // namespace varve
