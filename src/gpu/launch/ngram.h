#pragma once

#include "gpu/queue.h"
#include "ops/ngram.h"

namespace varve::gpu {

void ngram_mix(Queue& queue, const NgramMix& op);

}  // namespace varve::gpu
