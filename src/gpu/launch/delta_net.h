#pragma once

#include "gpu/queue.h"
#include "ops/delta_net.h"

namespace varve::gpu {

void delta_net(Queue& queue, const DeltaNet& op);

}  // namespace varve::gpu
