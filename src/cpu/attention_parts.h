#pragma once

// A softmax over many positions, taken in parts that workers can share.

#include <span>
#include <vector>

#include "cpu/instruction_set.h"
#include "cpu/simd/attention_kernels.h"

namespace varve::cpu {

const AttentionKernels& attention_kernels(InstructionSet cap);

/// What some positions add to the heads of one KV head, before the softmax is normalised.
struct PartResult {
  std::vector<PartSoftmax> softmax;
  std::vector<float> sums;  // [heads, size]
};

std::vector<float> merge_parts(std::span<const PartResult> parts, int head, int size);

}  // namespace varve::cpu
