#pragma once

namespace varve {

/// Gives the system the heap's free pages, which the allocator would keep for as long as any live block lies above
/// them. It does nothing while another thread is at it.
void release_free_heap();

}  // namespace varve
