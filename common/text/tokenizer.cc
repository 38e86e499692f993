#include "common/text/tokenizer.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/text/bpe.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

// What the ByteLevel step splits on when it has `use_regex`.
constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// How a tokenizer over characters writes a space.
constexpr std::string_view kSpaceMark = "\u2581";

// The file writes printable Latin-1 bytes as themselves and the others, in order, from U+0100 up.
// Returns nothing for a token that is not written that way, which no text can produce.
std::optional<std::string> RawBytes(std::string_view written) {
  static const std::vector<int> kByteOfPoint = [] {
    std::vector<int> table(256, -1);
    for (int byte = 0; byte < 256; ++byte) {
      if ((byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad)) {
        table[byte] = byte;
      } else {
        table.push_back(byte);
      }
    }
    return table;
  }();
  std::string bytes;
  for (const char32_t point : CodePoints(written)) {
    if (point >= kByteOfPoint.size() || kByteOfPoint[point] < 0) return std::nullopt;
    bytes.push_back(static_cast<char>(kByteOfPoint[point]));
  }
  return bytes;
}

// The steps of one stage of the pipeline, which may be absent, single or a Sequence.
std::vector<const Json*> Steps(const Json& stage, std::string_view list_key) {
  if (stage.is_null()) return {};
  if (Member(stage, "type") != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& inner : Member(stage, list_key)) {
    std::ranges::copy(Steps(inner, list_key), std::back_inserter(steps));
  }
  return steps;
}

absl::Status Unsupported(std::string_view part, const Json& value) {
  return Invalid("unsupported ", part, " ", value.dump());
}

bool MatchesSpaces(const Json& step) { return Member(Member(step, "pattern"), "String") == " "; }

bool KeepsOnlyMatches(const Json& step) {
  return Member(step, "behavior") == "Removed" && Member(step, "invert") == true;
}

// Gemma's tokenizers list runs of white space as added tokens, but they are ordinary text.
bool IsBlank(const Json& token) {
  const std::string content =
      absl::StrReplaceAll(token.at("content").get<std::string>(), {{kSpaceMark, " "}});
  return Member(token, "special") != true && absl::StripAsciiWhitespace(content).empty();
}

struct PreTokenizer {
  std::vector<Splitter> splitters;
  bool byte_level = false;
  std::optional<Tokenizer::Prefix> metaspace;  // Set if a Metaspace step marks the spaces.
};

// Older files say `add_prefix_space` where newer ones have a scheme.
Tokenizer::Prefix MetaspacePrefix(const Json& step) {
  const Json& scheme = Member(step, "prepend_scheme");
  if (scheme == "never" || Member(step, "add_prefix_space") == false)
    return Tokenizer::Prefix::kNever;
  return scheme == "first" ? Tokenizer::Prefix::kAtStartIfMissing : Tokenizer::Prefix::kIfMissing;
}

absl::StatusOr<PreTokenizer> ParsePreTokenizer(const Json& pre_tokenizer, bool marks_spaces) {
  PreTokenizer parsed;
  auto& [splitters, byte_level, metaspace] = parsed;
  for (const Json* step : Steps(pre_tokenizer, "pretokenizers")) {
    const Json& type = Member(*step, "type");
    const Json& regex = Member(Member(*step, "pattern"), "Regex");
    const bool only_matches = KeepsOnlyMatches(*step);
    std::string pattern;
    if (byte_level) return Unsupported("pre-tokenizer after ByteLevel:", *step);
    // No space is left to split at.
    if (type == "Split" && marks_spaces && MatchesSpaces(*step) &&
        Member(*step, "invert") != true) {
      continue;
    }
    if (type == "ByteLevel" && Member(*step, "add_prefix_space") != true) {
      byte_level = true;
      if (Member(*step, "use_regex") == false) continue;
      pattern = kByteLevelPattern;
    } else if (type == "Digits") {
      pattern = Member(*step, "individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)";
    } else if (type == "Metaspace" && splitters.empty() &&
               Member(*step, "replacement") == kSpaceMark) {
      metaspace = MetaspacePrefix(*step);
      if (Member(*step, "split") == false) continue;
      pattern = absl::StrCat(kSpaceMark, "[^", kSpaceMark, "]*");
    } else if (type == "Split" && regex.is_string() &&
               (only_matches || Member(*step, "behavior") == "Isolated")) {
      pattern = regex.get<std::string>();
    } else {
      return Unsupported("pre-tokenizer", *step);
    }
    CANVASS_ASSIGN_OR_RETURN(Splitter splitter,
                             Splitter::Create(pattern, /*keeps_gaps=*/!only_matches));
    splitters.push_back(std::move(splitter));
  }
  return parsed;
}

// Leaves `reserved` tokens out of the model, so that no run of merges can reach them.
absl::StatusOr<Bpe> ParseBpe(const Json& model, bool byte_level, const std::set<Token>& reserved) {
  if (const Json& type = Member(model, "type"); !type.is_null() && type != "BPE") {
    return Unsupported("model type", type);
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = Member(model, key);
    const bool unset =
        value.is_string() ? value.get<std::string_view>().empty() : value.is_null() || value == 0;
    if (!unset) return Unsupported(key, value);
  }
  if (!byte_level && Member(model, "byte_fallback") != true) {
    return Invalid("the BPE model needs a ByteLevel step or byte_fallback");
  }
  const auto read = [&](std::string_view written) {
    return byte_level ? RawBytes(written) : std::string(written);
  };
  Bpe::Vocabulary vocabulary;
  for (const auto& [written, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    std::optional<std::string> bytes = read(written);
    const auto token = id.get<Token>();
    if (bytes && !reserved.contains(token)) vocabulary.emplace(*std::move(bytes), token);
  }
  Bpe bpe(std::move(vocabulary), byte_level ? Bpe::Unit::kByte : Bpe::Unit::kCharacter,
          Member(model, "ignore_merges") == true);
  if (!byte_level && !bpe.CoversAllText()) return Invalid("byte_fallback lacks some byte's token");
  const auto add_merge = [&](std::string_view left, std::string_view right) {
    bpe.AddMerge(read(left).value_or(""), read(right).value_or(""));
  };
  for (const Json& merge : model.at("merges")) {
    if (merge.is_string()) {
      const auto both = merge.get<std::string_view>();
      const size_t space = both.find(' ');
      add_merge(both.substr(0, space), both.substr(space + 1));
    } else {
      add_merge(merge.at(0).get<std::string_view>(), merge.at(1).get<std::string_view>());
    }
  }
  return bpe;
}

// Of a token of a tokenizer over characters.
std::string CharacterBytes(std::string_view written) {
  std::string byte;
  const bool fallback = written.size() == 6 && written.starts_with("<0x") &&
                        written.ends_with('>') &&
                        absl::HexStringToBytes(written.substr(3, 2), &byte);
  return fallback ? byte : absl::StrReplaceAll(written, {{kSpaceMark, " "}});
}

std::string ParseStartMarkup(const Json& post_processor) {
  std::string markup;
  for (const Json* step : Steps(post_processor, "processors")) {
    for (const Json& piece : Member(*step, "single")) {
      const Json& token = Member(Member(piece, "SpecialToken"), "id");
      if (token.is_null()) break;
      markup += token.get<std::string>();
    }
  }
  return markup;
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Parse(std::string_view tokenizer_json) try {
  CANVASS_ASSIGN_OR_RETURN(const Json file, ParseJson(tokenizer_json));
  Tokenizer tokenizer;
  for (const Json* step : Steps(Member(file, "normalizer"), "normalizers")) {
    const Json& type = Member(*step, "type");
    if (type == "NFC") {
      tokenizer.nfc_ = true;
    } else if (type == "Replace" && MatchesSpaces(*step) &&
               Member(*step, "content") == kSpaceMark) {
      tokenizer.marks_spaces_ = true;
    } else if (type == "Prepend" && Member(*step, "prepend") == kSpaceMark) {
      tokenizer.prefix_ = Prefix::kAlways;
    } else {
      return Unsupported("normalizer", *step);
    }
  }
  CANVASS_ASSIGN_OR_RETURN(PreTokenizer steps, ParsePreTokenizer(Member(file, "pre_tokenizer"),
                                                                 tokenizer.marks_spaces_));
  tokenizer.splitters_ = std::move(steps.splitters);
  if (steps.metaspace) {
    tokenizer.marks_spaces_ = true;
    if (tokenizer.prefix_ == Prefix::kNever) tokenizer.prefix_ = *steps.metaspace;
  }

  std::set<Token> reserved;
  AddedTokens added;
  AddedTokens blanks;
  for (const Json& token : Member(file, "added_tokens")) {
    const auto content = token.at("content").get<std::string>();
    const auto id = token.at("id").get<Token>();
    const AddedTokens::Entry entry{id, Member(token, "lstrip") == true,
                                   Member(token, "rstrip") == true,
                                   Member(token, "single_word") == true};
    added.Add(content, entry);
    if (IsBlank(token)) {
      blanks.Add(content, entry);
    } else {
      reserved.insert(id);
    }
  }
  tokenizer.added_ = std::make_shared<AddedTokens>(std::move(added));
  tokenizer.blanks_ = std::make_shared<AddedTokens>(std::move(blanks));

  CANVASS_ASSIGN_OR_RETURN(Bpe bpe, ParseBpe(file.at("model"), steps.byte_level, reserved));
  tokenizer.bpe_ = std::make_shared<Bpe>(std::move(bpe));
  tokenizer.start_markup_ = ParseStartMarkup(Member(file, "post_processor"));
  return tokenizer;
} catch (const Json::exception& error) {
  return Invalid("malformed: ", error.what());
}

absl::StatusOr<std::vector<std::string>> Tokenizer::ParseSpellings(
    std::string_view tokenizer_json) try {
  constexpr size_t kMaxTokens = 1 << 24;
  CANVASS_ASSIGN_OR_RETURN(const Json file, ParseJson(tokenizer_json));
  const bool byte_level =
      std::ranges::any_of(Steps(Member(file, "pre_tokenizer"), "pretokenizers"),
                          [](const Json* step) { return Member(*step, "type") == "ByteLevel"; });
  std::vector<std::string> spellings;
  const auto set = [&](size_t id, std::string bytes) {
    if (id >= kMaxTokens) return;
    spellings.resize(std::max(spellings.size(), id + 1));
    spellings[id] = std::move(bytes);
  };
  for (const auto& [written, id] : file.at("model").at("vocab").get_ref<const Json::object_t&>())
    set(id, byte_level ? RawBytes(written).value_or(written) : CharacterBytes(written));
  for (const Json& token : Member(file, "added_tokens")) {
    const auto content = token.at("content").get<std::string>();
    const bool special = Member(token, "special") == true;
    set(token.at("id"), special ? "" : byte_level ? content : CharacterBytes(content));
  }
  return spellings;
} catch (const Json::exception& error) {
  return Invalid("malformed: ", error.what());
}

absl::Status Tokenizer::AppendText(std::string_view text, After after,
                                   std::vector<Token>& tokens) const {
  if (text.empty()) return absl::OkStatus();
  std::string normalized = nfc_ ? ToNfc(text) : std::string(text);
  if (marks_spaces_) normalized = absl::StrReplaceAll(normalized, {{" ", kSpaceMark}});
  const bool prefixed = after == After::kNothing
                            ? prefix_ != Prefix::kNever
                            : after == After::kAddedToken && prefix_ >= Prefix::kIfMissing;
  if (prefixed && (prefix_ == Prefix::kAlways || !normalized.starts_with(kSpaceMark)))
    normalized.insert(0, kSpaceMark);
  std::vector<std::string_view> words = {normalized};
  for (const Splitter& splitter : splitters_) CANVASS_RETURN_IF_ERROR(splitter.Split(words));
  for (const std::string_view word : words) bpe_->Encode(word, tokens);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Token>> Tokenizer::Encode(std::string_view text, After after,
                                                     const AddedTokens& added) const {
  if (!IsUtf8(text)) return Invalid("the text is not valid UTF-8");
  std::vector<Token> tokens;
  size_t done = 0;
  while (const std::optional<AddedTokens::Match> match = added.FindFirst(text, done)) {
    CANVASS_RETURN_IF_ERROR(AppendText(text.substr(done, match->begin - done), after, tokens));
    tokens.push_back(match->id);
    done = match->end;
    after = After::kAddedToken;
  }
  CANVASS_RETURN_IF_ERROR(AppendText(text.substr(done), after, tokens));
  return tokens;
}

absl::StatusOr<std::vector<Token>> Tokenizer::EncodeText(std::string_view text, After after) const {
  return Encode(text, after, *blanks_);
}

absl::StatusOr<std::vector<Token>> Tokenizer::EncodeMarkup(std::string_view markup,
                                                           After after) const {
  return Encode(markup, after, *added_);
}

std::vector<AddedTokens::Match> Tokenizer::FindAddedTokens(std::string_view markup) const {
  std::vector<AddedTokens::Match> matches;
  while (const auto match = added_->FindFirst(markup, matches.empty() ? 0 : matches.back().end))
    matches.push_back(*match);
  return matches;
}

}  // namespace canvass
