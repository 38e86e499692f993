#include "scheduler/service/sizes.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/net/rpc_server.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "scheduler/prompt/prompter.h"

namespace canvass {
namespace {

// A text is copied into a message, out of it, and twice more on its way to the tokenizer.
constexpr int64_t kCopiesOfText = 4;
constexpr int64_t kValueBytes = 160;  // Of one parsed value, with what is made of it.
constexpr int64_t kHiddenStateBytes = 64 << 10;

// Adds the fields of a message and of those inside it to `values`, until they are too many. Returns
// false if it is malformed.
bool CountValues(google::protobuf::io::CodedInputStream& input,
                 const google::protobuf::Descriptor& type, int64_t& values) {
  using Wire = google::protobuf::internal::WireFormatLite;
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    if (++values > kMaxRequestValues) return true;
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const Wire::WireType form = Wire::GetTagWireType(tag);
    if (form == Wire::WIRETYPE_START_GROUP) return false;
    if (field == nullptr || field->message_type() == nullptr ||
        form != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return false;
      continue;
    }
    const auto outer = input.ReadLengthAndPushLimit();
    if (!CountValues(input, *field->message_type(), values)) return false;
    if (values > kMaxRequestValues) return true;
    input.PopLimit(outer);
  }
  return true;
}

}  // namespace

int64_t JsonMemory(std::string_view body) {
  const int64_t values =
      std::ranges::count_if(body, [](char c) { return c == ',' || c == '[' || c == '{'; });
  return kCopiesOfText * std::ssize(body) +
         kValueBytes * std::min<int64_t>(values, kMaxRequestValues);
}

absl::StatusOr<int64_t> MessageMemory(std::string_view body,
                                      const google::protobuf::Descriptor& type) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(body.data()),
                                               static_cast<int>(body.size()));
  int64_t values = 0;
  if (!CountValues(input, type, values)) return Unparsable();
  if (values > kMaxRequestValues)
    return Invalid("the message holds more than ", kMaxRequestValues, " values");
  return kValueBytes * values + JsonMemory(body);  // Its contents may be JSON.
}

absl::StatusOr<int64_t> ReadingMemory(std::span<const Question> questions) {
  size_t readings = 0;
  int64_t label_bytes = 0;  // Each label has its own copies of its question's text.
  for (const Question& question : questions) {
    readings += RotationsOf(question) * question.outcomes.size();
    if (question.multi) label_bytes += kCopiesOfText * std::ssize(question.instructions);
  }
  if (readings <= kMaxReadings) return kValueBytes * static_cast<int64_t>(readings) + label_bytes;
  return Invalid("the questions have ", readings,
                 " outcomes over all their rotations, and the limit is ", kMaxReadings,
                 "; send fewer questions or rotations");
}

int64_t TreeMemory(const TokenTree& tree) {
  return int64_t{12} * tree.NumTokens() + 2 * kValueBytes * std::ssize(tree.nodes);
}

absl::StatusOr<int64_t> ReplyMemory(std::span<const Question> questions, int states) {
  int64_t names = 0;
  int64_t rest = 4 * kValueBytes;  // A trace.
  for (const Question& question : questions) {
    int64_t longest = 0;  // It may be the choice.
    for (const auto& outcome : question.outcomes) {
      names += std::ssize(outcome.name);
      longest = std::max(longest, std::ssize(outcome.name));
    }
    names += std::ssize(question.id) + longest;
    rest += kValueBytes / 2 * (1 + std::ssize(question.outcomes)) +
            (question.hidden_percent > 0 ? kHiddenStateBytes : 0) +
            (question.probe_percent > 0 ? kHiddenStateBytes : 0);
  }
  if (states * names <= kMaxReplyNameBytes) return states * (3 * names + rest);
  return Invalid("the reply would hold ", states * names,
                 " bytes of ids and names, and the limit is ", kMaxReplyNameBytes,
                 "; send fewer states or shorter ids");
}

int64_t GeneratedMemory(int new_tokens) { return kValueBytes / 2 * new_tokens; }

}  // namespace canvass
