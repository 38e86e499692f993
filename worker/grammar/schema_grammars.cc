#include "worker/grammar/schema_grammars.h"

#include <bit>

#include "common/status.h"
#include "worker/grammar/schema.h"

namespace canvass {
namespace {

constexpr size_t kMaxCompiled = 64;

absl::Status ErrorOf(llg::Matcher* matcher) {
  const char* error = llg::llg_matcher_get_error(matcher);
  if (error == nullptr) return absl::OkStatus();
  const std::string_view message = error;
  // Cut between characters, so that it stays UTF-8.
  size_t length = std::min(message.find('\n'), std::min<size_t>(message.size(), 400));
  while (length > 0 && length < message.size() && (message[length] & 0xc0) == 0x80) --length;
  return Invalid("json_schema: ", message.substr(0, length));
}

// The engine's end token is one past the model's vocabulary.
class SchemaGrammar final : public Grammar {
 public:
  SchemaGrammar(llg::Matcher* matcher, int vocab_size, std::span<const Token> end_tokens)
      : matcher_(matcher, llg::llg_free_matcher), end_(vocab_size), end_tokens_(end_tokens) {}

  absl::StatusOr<TokenMask> Next() override {
    TokenMask mask{.bits = std::vector<uint32_t>(end_ / 32 + 1)};
    llg::llg_matcher_compute_mask_into(matcher_.get(), mask.bits.data(),
                                       mask.bits.size() * sizeof(uint32_t));
    CANVASS_RETURN_IF_ERROR(ErrorOf(matcher_.get()));
    const bool may_end = mask.Allows(end_);
    mask.bits.back() &= (1U << end_ % 32) - 1;
    size_t count = 0;
    for (const uint32_t word : mask.bits) count += std::popcount(word);
    mask.complete = count == 0;
    if (mask.complete) return mask;
    for (const Token token : end_tokens_) {
      if (!may_end || token < 0 || token >= end_ || mask.Allows(token)) continue;
      mask.bits[token / 32] |= 1U << token % 32;
      mask.ends.push_back(token);
    }
    for (int i = 0; count <= TokenMask::kMaxListed && i < std::ssize(mask.bits); ++i) {
      for (uint32_t word = mask.bits[i]; word != 0; word &= word - 1)
        mask.listed.push_back(32 * i + std::countr_zero(word));
    }
    return mask;
  }

  absl::Status Advance(Token token) override {
    llg::llg_matcher_consume_token(matcher_.get(), token);
    return ErrorOf(matcher_.get());
  }

  absl::Status RollBack(size_t tokens) override {
    llg::llg_matcher_rollback(matcher_.get(), tokens);
    return ErrorOf(matcher_.get());
  }

 private:
  const std::unique_ptr<llg::Matcher, void (*)(llg::Matcher*)> matcher_;
  const Token end_;
  const std::span<const Token> end_tokens_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SchemaGrammars>> SchemaGrammars::Create(
    Tokenizer tokenizer, std::span<const std::string> spellings, int vocab_size,
    std::vector<Token> end_tokens) {
  spellings = spellings.first(std::min<size_t>(spellings.size(), vocab_size));
  std::unique_ptr<SchemaGrammars> grammars(
      new SchemaGrammars(std::move(tokenizer), spellings, std::move(end_tokens)));
  grammars->vocab_size_ = vocab_size;
  std::vector<uint32_t> lengths;
  std::string bytes;
  for (int token = 0; token <= vocab_size; ++token) {
    // A first byte of 0xff marks a token that is never text.
    const bool text = token < std::ssize(spellings) && !spellings[token].empty();
    const std::string spelling = text ? spellings[token] : absl::StrCat("\xff<", token, ">");
    lengths.push_back(spelling.size());
    bytes += spelling;
  }
  const auto tokenize = [](const void* self, const char* text, size_t length, uint32_t* out,
                           size_t room) {
    const std::vector<Token> tokens =
        static_cast<const SchemaGrammars*>(self)->Encode({text, length});
    std::copy_n(tokens.begin(), std::min(room, tokens.size()), out);
    return tokens.size();
  };
  const llg::TokenizerInit init{.vocab_size = static_cast<uint32_t>(lengths.size()),
                                .end_token = static_cast<uint32_t>(vocab_size),
                                .token_lengths = lengths.data(),
                                .token_bytes = bytes.data(),
                                .tokenize_needs_utf8 = true,
                                .tokenize = tokenize,
                                .context = grammars.get()};
  std::array<char, 512> error{};
  grammars->vocabulary_.reset(llg::llg_new_tokenizer(&init, error.data(), error.size()));
  if (grammars->vocabulary_ == nullptr)
    return Invalid("json_schema cannot be used with this tokenizer: ", error.data());
  return grammars;
}

// As the tokenizer would, unless that changes the text, as normalising does. Then a byte at a time.
std::vector<Token> SchemaGrammars::Encode(std::string_view text) const {
  std::vector<Token> tokens = tokenizer_.EncodeText(text).value_or(std::vector<Token>());
  std::string spelt;
  for (const Token token : tokens) spelt += token < std::ssize(spellings_) ? spellings_[token] : "";
  if (spelt == text) return tokens;
  tokens.clear();
  for (const char& byte : text) {
    const auto found = std::ranges::find(spellings_, std::string_view(&byte, 1));
    if (found == spellings_.end()) break;
    tokens.push_back(static_cast<Token>(found - spellings_.begin()));
  }
  return tokens;
}

absl::StatusOr<SchemaGrammars::Matcher> SchemaGrammars::Compile(const std::string& schema) const {
  const absl::StatusOr<std::string> prepared = PrepareSchema(schema);
  CANVASS_RETURN_IF_ERROR(Within("json_schema", prepared.status()));
  llg::MatcherInit init{};
  llg::llg_constraint_init_set_defaults(&init, vocabulary_.get());
  init.buffer_log_level = init.stderr_log_level = 0;
  init.limits.verbose_errors = false;  // Those would quote what has been generated.
  Matcher matcher(llg::llg_new_matcher(&init, "json_schema", prepared->c_str()),
                  llg::llg_free_matcher);
  CANVASS_RETURN_IF_ERROR(ErrorOf(matcher.get()));
  return matcher;
}

absl::StatusOr<std::unique_ptr<Grammar>> SchemaGrammars::Start(const std::string& scope,
                                                               const std::string& schema) {
  const std::string key = absl::StrCat(scope.size(), " ", scope, schema);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(compiled_, key, &decltype(compiled_)::value_type::first);
  if (found != compiled_.end()) {
    compiled_.splice(compiled_.begin(), compiled_, found);
  } else {
    lock.unlock();
    CANVASS_ASSIGN_OR_RETURN(Matcher matcher, Compile(schema));
    lock.lock();
    compiled_.emplace_front(key, std::move(matcher));
    if (compiled_.size() > kMaxCompiled) compiled_.pop_back();
  }
  return std::make_unique<SchemaGrammar>(llg::llg_clone_matcher(compiled_.front().second.get()),
                                         vocab_size_, end_tokens_);
}

}  // namespace canvass
