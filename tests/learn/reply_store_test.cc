#include "learn/replies/reply_store.h"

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

TEST(ReplyStoreTest, NoFlippedBitChangesAReplyOrLosesALaterOne) {
  ScratchFolder folder;
  const std::string path = folder.Write("replies", "");
  v1::AnswerResponse reply;
  reply.add_answers()->mutable_yes_no()->set_probability(0.25);
  ReplyStore written;
  ASSERT_TRUE(written.Open(path).ok());
  const size_t start = ReadFile(path)->size();
  ASSERT_TRUE(written.Add(std::string(64, 'a'), reply).ok());
  const size_t end = ReadFile(path)->size() - 1;
  ASSERT_TRUE(written.Add(std::string(64, 'b'), reply).ok());
  for (size_t at = start; at < end; ++at) {
    std::string bytes = ReadFile(path).value();
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
    ReplyStore store;
    ASSERT_TRUE(store.Open(folder.Write("flipped", bytes)).ok());
    EXPECT_EQ(store.Find(std::string(64, 'a')).value_or(reply).SerializeAsString(),
              reply.SerializeAsString());
    EXPECT_TRUE(store.Find(std::string(64, 'b')).has_value());
  }
}

}  // namespace
}  // namespace canvass
