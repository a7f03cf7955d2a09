#include "platform/topology.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace varve {

InstructionSets instruction_sets() {
  InstructionSets sets;
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  sets.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && f16c;
  sets.avx_vnni = sets.avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
  sets.avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  sets.avx512_vnni = sets.avx512 && __builtin_cpu_supports("avx512vnni");
  sets.avx512_vbmi = sets.avx512 && __builtin_cpu_supports("avx512vbmi");
  sets.avx512_bf16 = sets.avx512 && __builtin_cpu_supports("avx512bf16");
#endif
  return sets;
}

}  // namespace varve
