#include <gtest/gtest.h>

#include <fstream>

#include "platform/memory.h"
#include "platform/numa.h"
#include "platform/topology.h"
#include "support/files.h"

namespace varve {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

/// Imitation /proc and /sys.
class SystemFiles : public ::testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  void write_siblings(int cpu, const std::string& list) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", list);
  }
  void write_64_gib_with_60_available() {
    write("proc/meminfo", "MemTotal:       67108864 kB\nMemFree:         1024 kB\nMemAvailable:   62914560 kB");
  }

  testing::TemporaryFolder root;
};

TEST_F(SystemFiles, EachCoreCountsOnceAndPerformanceCoresComeFirst) {
  for (const int cpu : {0, 1}) write_siblings(cpu, std::to_string(cpu));
  for (const int cpu : {2, 3}) write_siblings(cpu, "2-3");
  for (const int cpu : {4, 12}) write_siblings(cpu, "4,12");
  write("sys/devices/cpu_atom/cpus", "0-1,20");

  EXPECT_EQ(usable_cores(std::vector{0, 1, 2, 3, 12}, root.path()),
            (std::vector<Core>{{2, true, 0, 0, 3}, {12, true}, {0, false}, {1, false}}));
}

TEST_F(SystemFiles, CoresAndCardsKnowTheirNodes) {
  write("sys/bus/pci/devices/0000:8a:00.0/numa_node", "1");
  write("sys/bus/pci/devices/0000:03:00.0/numa_node", "-1");
  write("sys/devices/system/node/online", "0");
  EXPECT_EQ(node_of_pci_device("0000:8A:00.0", root.path()), std::nullopt);

  write("sys/devices/system/node/online", "0-1");
  write("sys/devices/system/node/node0/cpulist", "0,2");
  write("sys/devices/system/node/node1/cpulist", "1,3");
  write("sys/devices/system/cpu/cpu3/cache/index3/shared_cpu_list", "1,3");
  EXPECT_EQ(node_of_pci_device("0000:8A:00.0", root.path()), 1);
  EXPECT_EQ(node_of_pci_device("0000:03:00.0", root.path()), std::nullopt);
  EXPECT_EQ(usable_cores(std::vector{2, 3}, root.path()), (std::vector<Core>{{2, true, 0, 0}, {3, true, 1, 1}}));
}

TEST_F(SystemFiles, AnAncestorsCpuQuotaLimitsTheCores) {
  write("proc/self/cgroup", "0::/box/job");
  write("sys/fs/cgroup/box/job/cpu.max", "max 100000");
  EXPECT_EQ(usable_cores(std::vector{0, 1, 2, 3}, root.path()).size(), 4U);
  write("sys/fs/cgroup/box/cpu.max", "250000 100000");
  EXPECT_EQ(usable_cores(std::vector{0, 1, 2, 3}, root.path()).size(), 2U);
  write("sys/fs/cgroup/box/cpu.max", "50000 100000");
  EXPECT_EQ(usable_cores(std::vector{0, 1, 2, 3}, root.path()).size(), 1U);
}

TEST_F(SystemFiles, VersionOneGroupsLimitToo) {
  write_64_gib_with_60_available();
  write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/box\n2:memory:/box");
  write("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "300000");
  write("sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/box/memory.limit_in_bytes", std::to_string(8 * kGiB));
  write("sys/fs/cgroup/memory/box/memory.usage_in_bytes", std::to_string(kGiB));

  EXPECT_EQ(usable_cores(std::vector{0, 1, 2, 3}, root.path()).size(), 3U);
  EXPECT_EQ(host_memory(root.path()).available_bytes, 7 * kGiB);
}

TEST_F(SystemFiles, SoftAndUnseenLimitsCountToo) {
  write_64_gib_with_60_available();
  write("proc/self/cgroup", "2:memory:/\n0::/");
  write("sys/fs/cgroup/memory/memory.stat", "cache 0\nhierarchical_memory_limit " + std::to_string(32 * kGiB));
  EXPECT_EQ(host_memory(root.path()).available_bytes, 32 * kGiB);
  write("sys/fs/cgroup/memory.max", "max");
  write("sys/fs/cgroup/memory.high", std::to_string(24 * kGiB));
  EXPECT_EQ(host_memory(root.path()).available_bytes, 24 * kGiB);
}

TEST_F(SystemFiles, HugePagesAreCountedWhereTheSystemSays) {
  EXPECT_EQ(bytes_in_huge_pages(root.path()), std::nullopt);
  write("proc/self/smaps_rollup", "Anonymous:       4194304 kB\nAnonHugePages:   3145728 kB");
  EXPECT_EQ(bytes_in_huge_pages(root.path()), 3 * kGiB);
}

TEST_F(SystemFiles, AContainersFileCacheCountsAsAvailable) {
  write_64_gib_with_60_available();
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(host_memory(root.path()).total_bytes, 64 * kGiB);
  EXPECT_EQ(host_memory(root.path()).available_bytes, 60 * kGiB);

  write("sys/fs/cgroup/memory.max", std::to_string(16 * kGiB));
  write("sys/fs/cgroup/memory.current", std::to_string(15 * kGiB));
  write("sys/fs/cgroup/memory.stat",
        "inactive_file " + std::to_string(10 * kGiB) + "\nactive_file " + std::to_string(2 * kGiB));
  EXPECT_EQ(host_memory(root.path()).total_bytes, 16 * kGiB);
  EXPECT_EQ(host_memory(root.path()).available_bytes, 13 * kGiB);
}

}  // namespace
}  // namespace varve
