#pragma once

#include "gpu/launch/products.h"
#include "ops/residual.h"

namespace varve::gpu {

void hyper_read(Products& products, const HyperRead& op);

}  // namespace varve::gpu
