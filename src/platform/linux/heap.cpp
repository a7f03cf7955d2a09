#include "platform/heap.h"

#include <malloc.h>

#include <mutex>

namespace varve {

void release_free_heap() {
  static std::mutex mutex;
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) malloc_trim(0);
}

}  // namespace varve
