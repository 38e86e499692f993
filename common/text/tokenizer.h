// A tokenizer read from tokenizer.json.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/text/added_tokens.h"
#include "common/text/splitter.h"
#include "common/text/token_tree.h"

namespace canvass {

class Bpe;

// BPE over bytes, or over characters with byte fallback, that gives the ids of the `tokenizers`
// library. Thread-safe and cheap to copy.
class Tokenizer {
 public:
  // What comes before a piece of a prompt. Tokenizers in the style of SentencePiece put a space at
  // the start of a sequence, and some after each added token too.
  enum class After { kNothing, kAddedToken, kText };

  // Where such a tokenizer puts that space.
  enum class Prefix { kNever, kAtStartIfMissing, kIfMissing, kAlways };

  // INVALID_ARGUMENT, naming the part, if the file needs something that is not implemented.
  static absl::StatusOr<Tokenizer> Parse(std::string_view tokenizer_json);

  // For each id, the bytes that it stands for in generated text: none for a special token.
  static absl::StatusOr<std::vector<std::string>> ParseSpellings(std::string_view tokenizer_json);

  // Encodes untrusted text. Added tokens such as <|im_end|> are spelled out like any other text,
  // so none is ever returned, except those that are only white space. INVALID_ARGUMENT unless
  // `text` is UTF-8.
  absl::StatusOr<std::vector<Token>> EncodeText(std::string_view text,
                                                After after = After::kText) const;

  // Encodes our own text, in which added tokens stand for themselves.
  absl::StatusOr<std::vector<Token>> EncodeMarkup(std::string_view markup,
                                                  After after = After::kNothing) const;

  // The added tokens in `markup`, in order, each with the white space that it strips.
  std::vector<AddedTokens::Match> FindAddedTokens(std::string_view markup) const;

  // What the file puts before every sequence: a beginning-of-text token, or nothing.
  const std::string& start_markup() const { return start_markup_; }

 private:
  Tokenizer() = default;
  absl::StatusOr<std::vector<Token>> Encode(std::string_view text, After after,
                                            const AddedTokens& added) const;
  absl::Status AppendText(std::string_view text, After after, std::vector<Token>& tokens) const;

  bool nfc_ = false;
  bool marks_spaces_ = false;  // Whether a space becomes U+2581.
  Prefix prefix_ = Prefix::kNever;
  std::vector<Splitter> splitters_;
  std::shared_ptr<const Bpe> bpe_;
  std::shared_ptr<const AddedTokens> added_;
  std::shared_ptr<const AddedTokens> blanks_;  // Those of them that text may produce.
  std::string start_markup_;
};

}  // namespace canvass
