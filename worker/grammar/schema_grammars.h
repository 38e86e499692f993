// Compiles JSON schemas into grammars over one vocabulary.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "common/tokenizer/tokenizer.h"
#include "worker/generate/grammar.h"
#include "worker/grammar/llguidance.h"

namespace canvass {

// Remembers the latest. Thread-safe. It must outlive its grammars.
class SchemaGrammars {
 public:
  // `spellings` must outlive the result. Tokens from `vocab_size` on are left out.
  static absl::StatusOr<std::unique_ptr<SchemaGrammars>> Create(
      Tokenizer tokenizer, std::span<const std::string> spellings, int vocab_size,
      std::vector<Token> end_tokens);

  // INVALID_ARGUMENT says what is wrong with the schema. Scopes share no compiled grammar.
  absl::StatusOr<std::unique_ptr<Grammar>> Start(const std::string& scope,
                                                 const std::string& schema);

 private:
  using Matcher = std::shared_ptr<llg::Matcher>;

  SchemaGrammars(Tokenizer tokenizer, std::span<const std::string> spellings,
                 std::vector<Token> end_tokens)
      : tokenizer_(std::move(tokenizer)),
        spellings_(spellings),
        end_tokens_(std::move(end_tokens)) {}

  std::vector<Token> Encode(std::string_view text) const;
  absl::StatusOr<Matcher> Compile(const std::string& schema) const;

  const Tokenizer tokenizer_;
  const std::span<const std::string> spellings_;
  const std::vector<Token> end_tokens_;
  int vocab_size_ = 0;
  std::unique_ptr<llg::Tokenizer, void (*)(llg::Tokenizer*)> vocabulary_{nullptr,
                                                                         llg::llg_free_tokenizer};

  std::mutex mutex_;
  std::list<std::pair<std::string, Matcher>> compiled_;  // Latest first. Guarded by mutex_.
};

}  // namespace canvass
