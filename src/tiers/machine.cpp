#include "tiers/machine.h"

#include <algorithm>

#include "platform/memory.h"
#include "platform/topology.h"

namespace varve {

Machine measure_host() {
  const std::vector<Core> cores = usable_cores();
  const HostMemory memory = host_memory();
  return {.cpu = cpu_name(),
          .cores = static_cast<int>(cores.size()),
          .performance_cores = static_cast<int>(std::ranges::count_if(cores, &Core::performance)),
          .avx2 = instruction_sets().avx2,
          .ram_bytes = memory.total_bytes,
          .available_ram_bytes = memory.available_bytes};
}

}  // namespace varve
