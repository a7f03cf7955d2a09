#pragma once

#include "gpu/queue.h"
#include "ops/device.h"
#include "ops/experts.h"

namespace varve::gpu {

// Both round a narrow batch for the product that follows.
void swiglu(Queue& queue, const SwiGlu& op);
void norm_read(Queue& queue, const NormRead& op);

void route(Queue& queue, const RouteRows& op);

}  // namespace varve::gpu
