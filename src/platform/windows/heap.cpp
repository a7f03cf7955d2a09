#include "platform/heap.h"

#include <malloc.h>

namespace varve {

void release_free_heap() { _heapmin(); }

}  // namespace varve
