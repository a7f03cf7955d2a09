#include "platform/pages.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"
#include "platform/file.h"

namespace varve {

Pages::Pages(std::size_t bytes) {
  if (bytes == 0) return;
  if (bytes > SIZE_MAX / 2) fail("cannot allocate {} of memory", byte_count(bytes));
  const std::size_t rounded = round_up(bytes, kHugePageBytes);
  void* mapped = mmap(nullptr, rounded + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) fail("cannot allocate {} of memory: {}", byte_count(bytes), system_reason());

  const auto address = reinterpret_cast<std::uintptr_t>(mapped);
  const std::size_t lead = round_up(address, kHugePageBytes) - address;
  std::uint8_t* start = static_cast<std::uint8_t*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + rounded, kHugePageBytes - lead);

  if (bytes >= kHugePageBytes) madvise(start, rounded, MADV_HUGEPAGE);
  madvise(start, rounded, MADV_DONTDUMP);
  bytes_ = {start, bytes};
}

Pages::~Pages() {
  if (!bytes_.empty()) munmap(bytes_.data(), round_up(bytes_.size(), kHugePageBytes));
}

}  // namespace varve
