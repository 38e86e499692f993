#include "cli/labelled/reply_store.h"

#include <gtest/gtest.h>

#include "tests/support/scratch_folder.h"

namespace canvass {
namespace {

TEST(ReplyStoreTest, TheStoredSampleOfVersion1StillOpens) {
  ScratchFolder folder;
  ReplyStore store;
  ASSERT_TRUE(
      store.Open(folder.Write("replies", ReadFile(FIXTURES "/replies-v1.bin").value())).ok());
  EXPECT_EQ(store.Find(std::string(64, 'a')).value().model(), "tiny");
  EXPECT_FALSE(store.Find(std::string(64, 'b')).has_value());
}

}  // namespace
}  // namespace canvass
