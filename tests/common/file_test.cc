#include "common/base/file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

namespace fs = std::filesystem;

TEST(WriteFileTest, KeepsPermissionsAndLinks) {
  ScratchFolder folder;
  const std::string path = folder.Write("private", "old");
  chmod(path.c_str(), 0600);
  fs::create_symlink("private", path + "-link");
  ASSERT_TRUE(WriteFile(path + "-link", "new").ok());
  EXPECT_TRUE(fs::is_symlink(path + "-link"));
  EXPECT_EQ(ReadFile(path).value(), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(WriteFileTest, WritesIntoAPipe) {
  ScratchFolder folder;
  const std::string path = folder.Write("name", "") + "-pipe";
  mkfifo(path.c_str(), 0600);
  const Descriptor reader = OpenFile(path, O_RDONLY | O_NONBLOCK).value();
  ASSERT_TRUE(WriteFile(path, "text").ok());
  EXPECT_TRUE(fs::is_fifo(path));
  EXPECT_EQ(ReadAll(reader.get(), path).value(), "text");
}

TEST(WriteFileTest, ClearsUpAfterAWriterThatWasKilled) {
  ScratchFolder folder;
  const std::string path = folder.Write("file", "old");
  const auto count = [&] {
    return std::distance(fs::directory_iterator(fs::path(path).parent_path()), {});
  };
  const auto write_too_much = [&] {
    const rlimit few_bytes{2, 2};
    setrlimit(RLIMIT_CORE, &few_bytes);
    setrlimit(RLIMIT_FSIZE, &few_bytes);
    WriteFile(path, "too long").IgnoreError();
  };
  EXPECT_EXIT(write_too_much(), testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(ReadFile(path).value(), "old");
  EXPECT_EQ(count(), 2);
  ASSERT_TRUE(WriteFile(path, "new").ok());
  EXPECT_EQ(count(), 1);
}

}  // namespace
}  // namespace canvass
