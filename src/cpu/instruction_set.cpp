#include "cpu/instruction_set.h"

#include <algorithm>

#include "cpu/simd/kernels.h"
#include "platform/topology.h"

namespace varve::cpu {

InstructionSet best_instruction_set(InstructionSet cap) {
  const InstructionSets has = instruction_sets();
  if (!has.avx2) return InstructionSet::kPortable;
  return std::min(cap,
                  has.avx512 && has.avx512_vnni && has.avx512_vbmi ? InstructionSet::kAvx512 : InstructionSet::kAvx2);
}

const Kernels& best_kernels(InstructionSet cap) {
  constexpr const Kernels* kBuilds[] = {&kPortableKernels, &kAvx2Kernels, &kAvx512Kernels};
  return *kBuilds[static_cast<int>(best_instruction_set(cap))];
}

const char* name_of(InstructionSet set) {
  constexpr const char* kNames[] = {"SSE2", "AVX2", "AVX-512"};
  return kNames[static_cast<int>(set)];
}

}  // namespace varve::cpu
