// What a worker needs to know of tokens as text.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/token_tree.h"
#include "worker/grammar/schema_grammars.h"

namespace canvass {

// The added token that has one of the usual names for a mask, or Diffusion::kNoMask.
absl::StatusOr<Token> FindMaskToken(const std::string& tokenizer_json);

// Each part is made when a generation first needs it. Thread-safe.
class Vocabulary {
 public:
  Vocabulary(std::string tokenizer_json, int size, std::vector<Token> end_tokens)
      : tokenizer_json_(std::move(tokenizer_json)),
        size_(size),
        end_tokens_(std::move(end_tokens)) {}

  std::span<const Token> end_tokens() const { return end_tokens_; }
  // Each token's bytes.
  absl::StatusOr<std::span<const std::string>> Spellings();
  // As SchemaGrammars::Start().
  absl::StatusOr<std::unique_ptr<Grammar>> StartGrammar(const std::string& scope,
                                                        const std::string& schema);

 private:
  absl::StatusOr<std::unique_ptr<SchemaGrammars>> MakeGrammars();

  const std::string tokenizer_json_;
  const int size_;
  const std::vector<Token> end_tokens_;
  std::once_flag spellings_once_, grammars_once_;
  absl::StatusOr<std::vector<std::string>> spellings_;
  absl::StatusOr<std::unique_ptr<SchemaGrammars>> grammars_;
};

}  // namespace canvass
