#include "worker/grammar/matcher.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/text/unicode.h"
#include "worker/grammar/schema.h"

namespace canvass {
namespace {

// Words one of llguidance's errors for a caller, who cannot set its options.
absl::Status Refusal(const std::string& place, std::string_view error) {
  const auto says = [&](std::string_view phrase) { return absl::StrContains(error, phrase); };
  if (says("look-around") || says("lookaround") || says("backreference")) {
    return Invalid("the pattern at ", place,
                   " has a look-around, a word boundary, a back-reference or an inner anchor, "
                   "which cannot be enforced; write it without");
  }
  if (says("regex parse error")) {
    const std::string_view cause = error.substr(error.rfind("error: ") + 7);
    return Invalid("the pattern at ", place, " is not a regular expression that can be read (",
                   cause.substr(0, cause.find('\n')), "); correct it, or escape that character");
  }
  if (says("not disjoint"))
    return Invalid("the \"patternProperties\" at ", place, " overlap; let each name match one");
  if (says("min/maxProperties")) {
    return Invalid("\"minProperties\" or \"maxProperties\" at ", place,
                   " cannot be enforced beside optional properties; remove it");
  }
  const std::string cause = Quoted(error.substr(0, error.find('\n')));
  if (says("nsatisfiable"))
    return Invalid(place, " is unsatisfiable: ", cause, "; loosen its constraints");
  return Invalid(place, " cannot be enforced: ", cause, "; simplify it");
}

}  // namespace

absl::StatusOr<std::unique_ptr<GrammarVocabulary>> GrammarVocabulary::Create(
    const std::string& tokenizer_json, int size) {
  CANVASS_ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Parse(tokenizer_json));
  CANVASS_ASSIGN_OR_RETURN(std::vector<std::string> spellings,
                           Tokenizer::ParseSpellings(tokenizer_json));
  spellings.resize(size);
  std::unique_ptr<GrammarVocabulary> vocabulary(
      new GrammarVocabulary(std::move(tokenizer), std::move(spellings)));
  std::vector<uint32_t> lengths;
  std::string bytes;
  for (int token = 0; token <= size; ++token) {
    // A first byte of 0xff marks a token that is never text.
    const bool text = token < size && !vocabulary->Spelling(token).empty();
    const std::string spelling =
        text ? vocabulary->Spelling(token) : absl::StrCat("\xff<", token, ">");
    lengths.push_back(spelling.size());
    bytes += spelling;
    vocabulary->max_commas_ = std::max(vocabulary->max_commas_, std::ranges::count(spelling, ','));
  }
  const auto tokenize = [](const void* self, const char* text, size_t length, uint32_t* out,
                           size_t room) {
    const std::vector<Token> tokens =
        static_cast<const GrammarVocabulary*>(self)->Encode({text, length});
    std::copy_n(tokens.begin(), std::min(room, tokens.size()), out);
    return tokens.size();
  };
  const llg::TokenizerInit init{.vocab_size = static_cast<uint32_t>(lengths.size()),
                                .end_token = static_cast<uint32_t>(size),
                                .token_lengths = lengths.data(),
                                .token_bytes = bytes.data(),
                                .tokenize_needs_utf8 = true,
                                .tokenize = tokenize,
                                .context = vocabulary.get()};
  std::array<char, 512> error{};
  vocabulary->handle_.reset(llg::llg_new_tokenizer(&init, error.data(), error.size()));
  if (vocabulary->handle_ == nullptr)
    return Invalid("it cannot be used with this tokenizer: ", error.data());
  return vocabulary;
}

// As the tokenizer would, unless that changes the text, as normalising does. Then a byte at a time.
std::vector<Token> GrammarVocabulary::Encode(std::string_view text) const {
  // For each mask llguidance hands over all the text that is forced, and uses only its first token.
  size_t enough = std::min<size_t>(text.size(), 1024);
  while (enough < text.size() && IsContinuationByte(text[enough])) ++enough;
  text = text.substr(0, enough);
  std::vector<Token> tokens = tokenizer_.EncodeText(text).value_or(std::vector<Token>());
  std::string spelt;
  for (const Token token : tokens) spelt += token < size() ? spellings_[token] : "";
  if (spelt == text) return tokens;
  tokens.clear();
  for (const char& byte : text) {
    const auto found = std::ranges::find(spellings_, std::string_view(&byte, 1));
    if (found == spellings_.end()) break;
    tokens.push_back(static_cast<Token>(found - spellings_.begin()));
  }
  return tokens;
}

SchemaMatcher::SchemaMatcher(const GrammarVocabulary& vocabulary, const std::string& prepared)
    : vocabulary_(&vocabulary) {
  llg::MatcherInit init{};
  llg::llg_constraint_init_set_defaults(&init, vocabulary.get());
  init.buffer_log_level = init.stderr_log_level = 0;
  init.limits.verbose_errors = false;  // Those would quote what has been generated.
  handle_.reset(llg::llg_new_matcher(&init, "json_schema", prepared.c_str()));
}

absl::StatusOr<SchemaMatcher> SchemaMatcher::Compile(
    const GrammarVocabulary& vocabulary, std::string_view schema, int max_new_tokens,
    absl::FunctionRef<void(const std::string&)> announce) {
  CANVASS_ASSIGN_OR_RETURN(const PreparedSchema prepared,
                           PrepareSchema(schema, vocabulary.MaxItems(max_new_tokens)));
  const auto start = [&](const std::string& place,
                         const std::string& text) -> absl::StatusOr<SchemaMatcher> {
    announce(place);
    SchemaMatcher matcher(vocabulary, text);
    const absl::Status status = matcher.Mask().status();
    if (!status.ok()) return Refusal(place, status.message());
    return matcher;
  };
  // A pattern is unfolded only when the text reaches it, so each is tried now. Otherwise an extreme
  // one would be found in mid-reply, while the engine waits.
  for (const PreparedSchema::Piece& piece : prepared.pieces) {
    if (piece.has_pattern) CANVASS_RETURN_IF_ERROR(start(piece.place, piece.text).status());
  }
  absl::StatusOr<SchemaMatcher> whole = start("#", prepared.text);
  for (const PreparedSchema::Piece& piece : prepared.pieces) {
    if (!whole.ok()) CANVASS_RETURN_IF_ERROR(start(piece.place, piece.text).status());
  }
  return whole;
}

absl::Status SchemaMatcher::Error() const {
  const char* error = llg::llg_matcher_get_error(handle_.get());
  return error == nullptr ? absl::OkStatus() : Invalid(error);
}

absl::StatusOr<std::vector<uint32_t>> SchemaMatcher::Mask() {
  CANVASS_RETURN_IF_ERROR(Error());
  std::vector<uint32_t> bits(vocabulary_->size() / 32 + 1);
  llg::llg_matcher_compute_mask_into(handle_.get(), bits.data(), bits.size() * sizeof(uint32_t));
  CANVASS_RETURN_IF_ERROR(Error());
  if (positions_.back().digits < kMaxDigits) return bits;
  std::vector<uint32_t> ending = bits;
  for (Token token = 0; token < vocabulary_->size(); ++token) {
    if (absl::ascii_isdigit(vocabulary_->Spelling(token)[0]))
      ending[token / 32] &= ~(1U << token % 32);
  }
  return std::ranges::any_of(ending, std::identity()) ? ending : bits;
}

absl::Status SchemaMatcher::Advance(Token token) {
  llg::llg_matcher_consume_token(handle_.get(), token);
  CANVASS_RETURN_IF_ERROR(Error());
  Position at = positions_.back();
  for (const char byte : vocabulary_->Spelling(token)) {
    at.in_string = at.in_string != (byte == '"' && !at.escaped);
    at.escaped = byte == '\\' && !at.escaped;
    at.digits = !at.in_string && absl::ascii_isdigit(byte) ? at.digits + 1 : 0;
  }
  positions_.push_back(at);
  return absl::OkStatus();
}

absl::Status SchemaMatcher::RollBack(size_t tokens) {
  llg::llg_matcher_rollback(handle_.get(), tokens);
  CANVASS_RETURN_IF_ERROR(Error());
  positions_.resize(positions_.size() - tokens);
  return absl::OkStatus();
}

}  // namespace canvass
