#pragma once

#include <cstdint>
#include <span>

namespace varve {

/// Gives the system the heap's free pages, which the allocator would keep for as long as any live block lies above
/// them. It does nothing while another thread is at it.
void release_free_heap();

/// Gives the system whole pages of a `Pages`. They stay usable, and hold anything when they are next touched.
void release_pages(std::span<std::uint8_t> pages);

}  // namespace varve
