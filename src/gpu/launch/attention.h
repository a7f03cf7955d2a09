#pragma once

#include "gpu/queue.h"
#include "ops/attention.h"

namespace varve::gpu {

class HotBlocks;

// Both need f16 keys and values. Of the batch, their launches and scratch depend only on `rows`, `segment_count` and
// `context_bound`. `attend` takes full selections, as `select_blocks` makes them.
void select_blocks(Queue& queue, const SelectBlocks& op);
/// `hot` is needed if any page is a stub.
void attend(Queue& queue, const Attend& op, HotBlocks* hot = nullptr);

}  // namespace varve::gpu
