#include "common/base/resources.h"

#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

TEST(ResourcesTest, TheTightestVersion2LimitAboveTheProcessBinds) {
  ScratchFolder root;
  root.Write("proc/self/cgroup", "0::/pod/worker\n");
  root.Write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "1048576\n");
  root.Write("sys/fs/cgroup/pod/worker/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pod/worker/memory.max", "max\n");

  EXPECT_EQ(UsableCpus(root.path()), 1);
  EXPECT_EQ(UsableMemoryBytes(root.path()), 1048576);
}

TEST(ResourcesTest, ThePageCacheCountsAsAvailableMemory) {
  ScratchFolder root;
  root.Write("proc/meminfo", "MemTotal: 9000 kB\nMemFree:   100 kB\nMemAvailable:    7000 kB\n");
  EXPECT_EQ(AvailableMemoryBytes(root.path()), 7000 * 1024);
}

TEST(ResourcesTest, AVersion1QuotaBelowOneCpuStillGivesOne) {
  ScratchFolder root;
  root.Write("proc/self/cgroup", "4:cpu,cpuacct:/not/mounted\n3:memory:/\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");

  EXPECT_EQ(UsableCpus(root.path()), 1);
  EXPECT_EQ(UsableMemoryBytes(root.path()), 4096);
}

TEST(ResourcesTest, WithNoQuotaTheAffinityMaskCounts) {
  ScratchFolder root;
  root.Write("proc/self/cgroup", "0::/\n");
  root.Write("sys/fs/cgroup/cpu.max", "max 100000\n");
  cpu_set_t affinity;
  ASSERT_EQ(sched_getaffinity(0, sizeof(affinity), &affinity), 0);

  EXPECT_EQ(UsableCpus(root.path()), CPU_COUNT(&affinity));
}

}  // namespace
}  // namespace canvass
