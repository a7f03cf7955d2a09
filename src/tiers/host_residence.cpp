#include "tiers/host_residence.h"

#include <algorithm>

#include "base/portable.h"
#include "platform/heap.h"

namespace varve {
namespace {

bool is_workspace(ByteRange range) { return range.first == 0; }

void for_each_huge_page(std::size_t offset, ByteRange range, const auto& visit) {
  const std::size_t end = ceil_div(offset + range.end, kHugePageBytes);
  for (std::size_t page = (offset + range.first) / kHugePageBytes; page < end; ++page) visit(page);
}

}  // namespace

void HostResidence::on_open(std::span<const ExpertBank> /*banks*/, std::span<std::uint8_t> spare) {
  spare_start_ = kept_bytes_ = spare.data() - memory_.data();
  blocks_in_.resize(ceil_div(memory_.size(), kHugePageBytes));
}

void HostResidence::on_borrow(ByteRange range) {
  if (is_workspace(range)) {
    kept_bytes_ = std::max(kept_bytes_, spare_start_ + range.end);
  } else {
    for_each_huge_page(spare_start_, range, [&](std::size_t page) { ++blocks_in_[page]; });
  }
}

void HostResidence::on_return(ByteRange range) {
  if (is_workspace(range)) return;
  for_each_huge_page(spare_start_, range, [&](std::size_t page) {
    const std::size_t first = page * kHugePageBytes;
    if (--blocks_in_[page] == 0 && first >= kept_bytes_) release_pages({memory_.data() + first, kHugePageBytes});
  });
}

}  // namespace varve
