#include "platform/heap.h"

#include <malloc.h>

#include "platform/windows/system.h"

namespace varve {

void release_free_heap() { _heapmin(); }

void release_pages(std::span<std::uint8_t> pages) {
  VirtualAlloc(pages.data(), pages.size(), MEM_RESET, PAGE_READWRITE);
}

}  // namespace varve
