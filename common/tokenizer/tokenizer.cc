#include "common/tokenizer/tokenizer.h"

#include <algorithm>
#include <optional>
#include <set>

#include "common/json.h"
#include "common/status.h"
#include "common/tokenizer/bpe.h"
#include "common/unicode.h"

namespace canvass {
namespace {

// What the ByteLevel step splits on when it has `use_regex`.
constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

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

absl::StatusOr<std::vector<Splitter>> ParseSplitters(const Json& pre_tokenizer) {
  std::vector<Splitter> splitters;
  bool byte_level = false;
  for (const Json* step : Steps(pre_tokenizer, "pretokenizers")) {
    const Json& type = Member(*step, "type");
    const Json& regex = Member(Member(*step, "pattern"), "Regex");
    std::string pattern;
    if (byte_level) return Unsupported("pre-tokenizer after ByteLevel:", *step);
    if (type == "ByteLevel" && Member(*step, "add_prefix_space") != true) {
      byte_level = true;
      if (Member(*step, "use_regex") == false) continue;
      pattern = kByteLevelPattern;
    } else if (type == "Digits") {
      pattern = Member(*step, "individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)";
    } else if (type == "Split" && regex.is_string() && Member(*step, "behavior") == "Isolated") {
      pattern = regex.get<std::string>();
    } else {
      return Unsupported("pre-tokenizer", *step);
    }
    CANVASS_ASSIGN_OR_RETURN(Splitter splitter, Splitter::Create(pattern));
    splitters.push_back(std::move(splitter));
  }
  if (!byte_level) return Invalid("only byte-level BPE is supported, and it has no ByteLevel step");
  return splitters;
}

// Leaves `reserved` tokens out of the model, so that no run of merges can reach them.
absl::StatusOr<Bpe> ParseBpe(const Json& model, const std::set<Token>& reserved) {
  if (const Json& type = Member(model, "type"); !type.is_null() && type != "BPE") {
    return Unsupported("model type", type);
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = Member(model, key);
    const bool unset =
        value.is_string() ? value.get<std::string_view>().empty() : value.is_null() || value == 0;
    if (!unset) return Unsupported(key, value);
  }
  Bpe::Vocabulary vocabulary;
  for (const auto& [written, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    std::optional<std::string> bytes = RawBytes(written);
    const auto token = id.get<Token>();
    if (bytes && !reserved.contains(token)) vocabulary.emplace(*std::move(bytes), token);
  }
  Bpe bpe(std::move(vocabulary), Member(model, "ignore_merges") == true);
  const auto add_merge = [&](std::string_view left, std::string_view right) {
    bpe.AddMerge(RawBytes(left).value_or(""), RawBytes(right).value_or(""));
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
    if (Member(*step, "type") != "NFC") return Unsupported("normalizer", *step);
    tokenizer.nfc_ = true;
  }
  CANVASS_ASSIGN_OR_RETURN(tokenizer.splitters_, ParseSplitters(Member(file, "pre_tokenizer")));

  std::set<Token> reserved;
  for (const Json& token : Member(file, "added_tokens")) {
    AddedToken added{token.at("content").get<std::string>(), token.at("id").get<Token>()};
    reserved.insert(added.id);
    if (!added.content.empty()) tokenizer.added_.push_back(std::move(added));
  }
  std::ranges::sort(tokenizer.added_, std::greater<>(),
                    [](const AddedToken& added) { return added.content.size(); });

  CANVASS_ASSIGN_OR_RETURN(Bpe bpe, ParseBpe(file.at("model"), reserved));
  tokenizer.bpe_ = std::make_shared<Bpe>(std::move(bpe));
  tokenizer.start_markup_ = ParseStartMarkup(Member(file, "post_processor"));
  return tokenizer;
} catch (const Json::exception& error) {
  return Invalid("malformed: ", error.what());
}

absl::Status Tokenizer::AppendText(std::string_view text, std::vector<Token>& tokens) const {
  if (!IsUtf8(text)) return Invalid("the text is not valid UTF-8");
  const std::string normalized = nfc_ ? ToNfc(text) : std::string();
  std::vector<std::string_view> words = {nfc_ ? normalized : text};
  for (const Splitter& splitter : splitters_) CANVASS_RETURN_IF_ERROR(splitter.Split(words));
  for (const std::string_view word : words) bpe_->Encode(word, tokens);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Token>> Tokenizer::EncodeText(std::string_view text) const {
  std::vector<Token> tokens;
  CANVASS_RETURN_IF_ERROR(AppendText(text, tokens));
  return tokens;
}

absl::StatusOr<std::vector<Token>> Tokenizer::EncodeMarkup(std::string_view markup) const {
  std::vector<Token> tokens;
  size_t done = 0;
  for (size_t at = 0; at < markup.size();) {
    const auto added = std::ranges::find_if(added_, [&](const AddedToken& token) {
      return markup.substr(at).starts_with(token.content);
    });
    if (added == added_.end()) {
      ++at;
      continue;
    }
    CANVASS_RETURN_IF_ERROR(AppendText(markup.substr(done, at - done), tokens));
    tokens.push_back(added->id);
    done = at += added->content.size();
  }
  CANVASS_RETURN_IF_ERROR(AppendText(markup.substr(done), tokens));
  return tokens;
}

bool Tokenizer::HasAddedToken(std::string_view content) const {
  return std::ranges::find(added_, content, &AddedToken::content) != added_.end();
}

}  // namespace canvass
