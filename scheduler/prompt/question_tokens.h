// A question's tokens, which are the same for every state that it is read with in one layout.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "common/base/status.h"
#include "scheduler/prompt/label_tree.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// Of one rotation.
struct QuestionTokens {
  std::vector<Token> lead;    // Before the state, if the question comes first.
  std::vector<Token> tail;    // From the state to the labels.
  size_t probe_length = 0;    // How much of the tail a question probe reads.
  std::vector<Label> labels;  // Empty unless they are to be read.
};

// Spares the states of a batch from encoding one question again. Thread-safe.
class QuestionTokensCache {
 public:
  using Shared = absl::StatusOr<std::shared_ptr<const QuestionTokens>>;

  // Calls `encode` unless an earlier call has for that way of reading the question.
  Shared Get(const Question& question, size_t first_option, absl::FunctionRef<Shared()> encode) {
    const std::scoped_lock lock(mutex_);
    auto& tokens = tokens_[{question.layout, first_option, question.read_labels}];
    if (tokens == nullptr) {
      CANVASS_ASSIGN_OR_RETURN(tokens, encode());
    }
    return tokens;
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<Layout, size_t, bool>, std::shared_ptr<const QuestionTokens>> tokens_;
};

}  // namespace canvass
