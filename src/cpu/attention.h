#pragma once

#include "cpu/instruction_set.h"
#include "ops/attention.h"

namespace varve::cpu {

class WorkerPool;

// Both need f16 keys and values. Their results do not depend on the number of threads.
void select_blocks(WorkerPool& pool, const SelectBlocks& op, InstructionSet cap = InstructionSet::kAvx512);
void attend(WorkerPool& pool, const Attend& op, InstructionSet cap = InstructionSet::kAvx512);

}  // namespace varve::cpu
