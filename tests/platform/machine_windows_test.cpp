#include <gtest/gtest.h>

#include <algorithm>

#include "platform/memory.h"
#include "platform/numa.h"
#include "platform/pages.h"
#include "platform/windows/cpu_sets.h"
#include "platform/windows/pci.h"

namespace varve {
namespace {

SYSTEM_CPU_SET_INFORMATION logical_cpu(WORD group, BYTE index, BYTE core, BYTE efficiency_class) {
  SYSTEM_CPU_SET_INFORMATION record{};
  record.CpuSet.Group = group;
  record.CpuSet.LogicalProcessorIndex = index;
  record.CpuSet.CoreIndex = core;
  record.CpuSet.NumaNodeIndex = static_cast<BYTE>(group);
  record.CpuSet.EfficiencyClass = efficiency_class;
  return record;
}

TEST(CpuSets, EachCoreCountsOnceAndPerformanceCoresComeFirst) {
  const std::vector cpus{logical_cpu(0, 0, 0, 1), logical_cpu(0, 1, 0, 1), logical_cpu(0, 2, 2, 0),
                         logical_cpu(0, 3, 3, 1)};
  EXPECT_EQ(cores_of(cpus), (std::vector<Core>{{0, true, 0, 0, 1}, {3, true}, {2, false}}));
}

TEST(CpuSets, NumbersStartAgainInEachGroup) {
  const std::vector cpus{logical_cpu(0, 0, 0, 0), logical_cpu(1, 0, 0, 0), logical_cpu(1, 1, 0, 0)};
  EXPECT_EQ(cores_of(cpus), (std::vector<Core>{{0, true, 0, 0}, {64, true, 1, 64, 65}}));
}

TEST(PciPlace, IsReadInHexadecimal) {
  EXPECT_EQ(PciPlace::of("0000:8A:1f.2"), (PciPlace{138, 31, 2}));
  EXPECT_EQ(PciPlace::of("8a:00"), std::nullopt);
}

TEST(Pages, StayZeroWhenGivenANodeAndAreAllReturned) {
  const auto large_before = bytes_in_huge_pages();
  MEMORY_BASIC_INFORMATION region{};
  const void* start = nullptr;
  {
    const Pages pages(3 * kHugePageBytes);
    start = pages.data();
    prefer_node(pages.bytes(), 0);
    EXPECT_EQ(std::ranges::count(pages.bytes(), 0), pages.size());
  }
  VirtualQuery(start, &region, sizeof region);
  EXPECT_EQ(region.State, MEM_FREE);
  EXPECT_EQ(bytes_in_huge_pages(), large_before);
}

}  // namespace
}  // namespace varve
