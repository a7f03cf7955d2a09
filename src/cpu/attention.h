#pragma once

#include "ops/attention.h"

namespace varve::cpu {

class WorkerPool;

// Both need f16 keys and values.
void select_blocks(WorkerPool& pool, const SelectBlocks& op);
void attend(WorkerPool& pool, const Attend& op);

}  // namespace varve::cpu
