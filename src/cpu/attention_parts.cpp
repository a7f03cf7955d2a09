#include "cpu/attention_parts.h"

#include <algorithm>
#include <cmath>

#include "cpu/reference/maths.h"

namespace varve::cpu {

using namespace reference;

const AttentionKernels& attention_kernels(InstructionSet cap) {
  const InstructionSet set = best_instruction_set(cap);
  if (set == InstructionSet::kAvx512) return kAvx512Attention;
  return set >= InstructionSet::kAvx2 ? kAvx2Attention : kPortableAttention;
}

std::vector<float> merge_parts(std::span<const PartResult> parts, int head, int size) {
  float highest = -INFINITY;
  for (const PartResult& part : parts) highest = std::max(highest, part.softmax[head].highest);

  std::vector<float> mixed(size);
  float sum = 0;
  for (const PartResult& part : parts) {
    const float factor = std::exp(part.softmax[head].highest - highest);
    sum += factor * part.softmax[head].sum;
    add_scaled(mixed, factor, row_of(part.sums.data(), head, size));
  }
  scale(mixed, 1 / sum);
  return mixed;
}

}  // namespace varve::cpu
