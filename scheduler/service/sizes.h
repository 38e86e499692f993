// Estimates of the memory that a request will take, made before it takes any.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/text/token_tree.h"
#include "google/protobuf/descriptor.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// Of the ids and option names in one reply.
inline constexpr int64_t kMaxReplyNameBytes = 64 << 20;
// Of the outcomes of one state's questions, counted once for each rotation.
inline constexpr int64_t kMaxReadings = 1 << 20;

// What parsing a body takes, with the copies of its text.
int64_t JsonMemory(std::string_view body);
// The same for a message. INVALID_ARGUMENT if it holds more than kMaxRequestValues.
absl::StatusOr<int64_t> MessageMemory(std::string_view body,
                                      const google::protobuf::Descriptor& type);

// What one state's prompt takes for reading its labels. INVALID_ARGUMENT if that is over the limit.
absl::StatusOr<int64_t> ReadingMemory(std::span<const Question> questions);
// What a tree takes, here and on its way to a worker.
int64_t TreeMemory(const TokenTree& tree);

// What the reply takes, as a message and as bytes. INVALID_ARGUMENT if that is over the limit.
absl::StatusOr<int64_t> ReplyMemory(std::span<const Question> questions, int states);
int64_t GeneratedMemory(int new_tokens);

}  // namespace canvass
