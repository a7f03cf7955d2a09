#include "platform/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <mutex>

namespace varve {
namespace {

/// malloc_trim leaves the free end of every arena but the first. glibc cuts those at a threshold, which it would raise
/// as far as 64 MiB. Fixing that one fixes the other too, so the other is set to where it would have risen.
void fix_thresholds() {
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
}

}  // namespace

void release_free_heap() {
  static std::once_flag fixed;
  static std::mutex mutex;
  std::call_once(fixed, fix_thresholds);
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) malloc_trim(0);
}

void release_pages(std::span<std::uint8_t> pages) { madvise(pages.data(), pages.size(), MADV_DONTNEED); }

}  // namespace varve
