#pragma once

#include "gpu/queue.h"
#include "ops/device.h"

namespace varve::gpu {

// Both round a narrow batch for the product that follows.
void swiglu(Queue& queue, const SwiGlu& op);
void norm_read(Queue& queue, const NormRead& op);

}  // namespace varve::gpu
