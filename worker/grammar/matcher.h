// llguidance's matcher for one JSON schema. Only `canvass-grammar` links it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/text/tokenizer.h"
#include "worker/grammar/llguidance.h"

namespace canvass {

// A model's tokens as llguidance sees them. One more, numbered size(), stands for the end.
class GrammarVocabulary {
 public:
  // Tokens from `size` on are left out.
  static absl::StatusOr<std::unique_ptr<GrammarVocabulary>> Create(
      const std::string& tokenizer_json, int size);

  int size() const { return static_cast<int>(spellings_.size()); }
  const std::string& Spelling(Token token) const { return spellings_[token]; }
  // The most items of an array or object that so many tokens can write.
  int64_t MaxItems(int tokens) const { return int64_t{tokens} * max_commas_ + 1; }
  const llg::Tokenizer* get() const { return handle_.get(); }

 private:
  GrammarVocabulary(Tokenizer tokenizer, std::vector<std::string> spellings)
      : tokenizer_(std::move(tokenizer)), spellings_(std::move(spellings)) {}
  std::vector<Token> Encode(std::string_view text) const;

  const Tokenizer tokenizer_;
  const std::vector<std::string> spellings_;
  int64_t max_commas_ = 1;
  std::unique_ptr<llg::Tokenizer, void (*)(llg::Tokenizer*)> handle_{nullptr,
                                                                     llg::llg_free_tokenizer};
};

class SchemaMatcher {
 public:
  // A number ends after this many digits in a row, which any integer of 128 bits fits in.
  static constexpr int kMaxDigits = 40;

  // `announce` gets each place in the schema before work on it starts. `vocabulary` must outlive
  // the result. INVALID_ARGUMENT gives the place of a fault and what to change.
  static absl::StatusOr<SchemaMatcher> Compile(
      const GrammarVocabulary& vocabulary, std::string_view schema, int max_new_tokens,
      absl::FunctionRef<void(const std::string&)> announce);

  // A bit for each token that may come next, and one for the end.
  absl::StatusOr<std::vector<uint32_t>> Mask();
  absl::Status Advance(Token token);
  absl::Status RollBack(size_t tokens);

 private:
  // Where in a JSON text the tokens so far have led.
  struct Position {
    bool in_string = false;
    bool escaped = false;
    int digits = 0;
  };

  SchemaMatcher(const GrammarVocabulary& vocabulary, const std::string& prepared);
  absl::Status Error() const;

  const GrammarVocabulary* vocabulary_;
  std::unique_ptr<llg::Matcher, void (*)(llg::Matcher*)> handle_{nullptr, llg::llg_free_matcher};
  std::vector<Position> positions_ = {{}};  // One for each token, after that of the start.
};

}  // namespace canvass
