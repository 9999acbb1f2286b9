// What baton reads of the machine around it: its cgroup, and changes to its files.

#include <cstdlib>
#include <fstream>

#include <gtest/gtest.h>

#include "baton/base/cgroup.h"
#include "baton/base/file.h"
#include "baton/base/watched_files.h"

namespace baton {
namespace {

class Host : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  std::string pattern = testing::TempDir() + "baton-host-XXXXXX";
  const std::filesystem::path root = mkdtemp(pattern.data());
};

TEST_F(Host, TheLeastLimitOfACgroupAndThoseAboveItCounts) {
  put("proc/self/cgroup", "0::/kubepods/pod1/baton\n");
  put("sys/fs/cgroup/kubepods/memory.max", "8000000000\n");
  put("sys/fs/cgroup/kubepods/pod1/cpu.max", "150000 100000\n");
  put("sys/fs/cgroup/kubepods/pod1/memory.max", "1073741824\n");
  put("sys/fs/cgroup/kubepods/pod1/baton/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/kubepods/pod1/baton/memory.max", "max\n");
  put("sys/fs/cgroup/kubepods/pod2/memory.max", "5\n");
  const CgroupLimits limits = CgroupLimits::read(root);
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory_bytes, 1U << 30);
}

TEST_F(Host, AContainerOfVersionOneHasItsOwnGroupAtTheTop) {
  put("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupLimits::read(root).cores, 0.5);
  EXPECT_EQ(CgroupLimits::read(root).memory_bytes, 1U << 29);

  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_FALSE(CgroupLimits::read(root).cores);
  EXPECT_FALSE(CgroupLimits::read(root).memory_bytes);
}

TEST_F(Host, AChangeIsReportedOnlyOnceItHasSettled) {
  put("read", "1");
  put("other", "1");
  WatchedFiles files;
  {
    const WatchedFiles::Recording recording(files);
    ASSERT_TRUE(read_file(root / "read"));
    ASSERT_FALSE(read_file(root / "missing"));
  }
  ASSERT_TRUE(read_file(root / "other"));
  put("other", "22");
  for (int look = 0; look < 2; ++look) EXPECT_FALSE(files.has_settled_change());

  put("read", "22");
  EXPECT_FALSE(files.has_settled_change());
  put("missing", "1");
  EXPECT_FALSE(files.has_settled_change());
  EXPECT_TRUE(files.has_settled_change());
}

}  // namespace
}  // namespace baton
