#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/portable.h"
#include "cpu/worker_pool.h"
#include "platform/pages.h"

namespace varve {

/// The system clears a page on its first touch. Left to the one thread that pins it, that takes longer than a round of
/// a reply.
inline void clear_pages(std::span<std::uint8_t> memory, cpu::WorkerPool& pool) {
  pool.for_each(static_cast<int>(ceil_div(memory.size(), kHugePageBytes)), [&](int page) {
    const std::size_t first = page * kHugePageBytes;
    std::fill_n(memory.data() + first, std::min(kHugePageBytes, memory.size() - first), 0);
  });
}

}  // namespace varve
