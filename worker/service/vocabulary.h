// What a worker needs to know of tokens as text.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/status.h"
#include "common/text/token_tree.h"
#include "common/text/tokenizer.h"
#include "worker/grammar/schema_grammars.h"

namespace canvass {

// Each part is made when a generation first needs it. It is thread-safe, apart from grammars().
class Vocabulary {
 public:
  Vocabulary(std::string tokenizer_json, int size, std::vector<Token> end_tokens)
      : tokenizer_json_(std::move(tokenizer_json)),
        end_tokens_(std::move(end_tokens)),
        grammars_(tokenizer_json_, size, end_tokens_) {}

  std::span<const Token> end_tokens() const { return end_tokens_; }
  // Each token's bytes.
  absl::StatusOr<std::span<const std::string>> Spellings() {
    std::call_once(spellings_once_,
                   [&] { spellings_ = Tokenizer::ParseSpellings(tokenizer_json_); });
    CANVASS_RETURN_IF_ERROR(Within("tokenizer.json", spellings_.status()));
    return std::span<const std::string>(*spellings_);
  }
  SchemaGrammars& grammars() { return grammars_; }

 private:
  const std::string tokenizer_json_;
  const std::vector<Token> end_tokens_;
  SchemaGrammars grammars_;
  std::once_flag spellings_once_;
  absl::StatusOr<std::vector<std::string>> spellings_;
};

}  // namespace canvass
