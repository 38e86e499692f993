#include "common/hub/text_files.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "common/model/diffusion.h"
#include "common/text/tokenizer.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

// An empty object if the model has no such file. So it is for one that an offline cache lacks,
// which may only be because nothing has asked for it.
absl::StatusOr<Json> ReadOptional(const ModelFiles& files, const std::string& name) {
  const absl::StatusOr<std::string> path = files.Path(name);
  if (path.ok()) return ReadJsonObject(*path);
  if (IsUncached(path.status())) Log("going on without a file: ", path.status().message());
  if (IsUncached(path.status()) || absl::IsNotFound(path.status())) return Json::object();
  return path.status();
}

std::string SpecialTokens(const Json& tokenizer_config) {
  Json tokens = Json::object();
  for (const auto& [key, value] : tokenizer_config.items()) {
    const Json& text = value.is_object() ? Member(value, "content") : value;
    if (key.ends_with("_token") && text.is_string()) tokens[key] = text;
  }
  return tokens.dump();
}

absl::StatusOr<std::vector<Token>> StatedEndTokens(const ModelFiles& files) {
  std::vector<Token> tokens;
  for (const char* name : {"generation_config.json", "config.json"}) {
    CANVASS_ASSIGN_OR_RETURN(const Json config, ReadOptional(files, name));
    for (const Json* section : {&config, &Member(config, "text_config")}) {
      for (const Json& id : Member(*section, "eos_token_id")) {  // A lone number is a list of one.
        if (id.is_number_integer()) tokens.push_back(id.get<Token>());
      }
      if (!tokens.empty()) return tokens;
    }
  }
  return tokens;
}

absl::StatusOr<std::string> ReadOtherTemplate(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string file, path == kNoChatTemplate ? path : ReadFile(path));
  // An editor's byte order mark would otherwise open every prompt.
  const std::string source(absl::StripPrefix(file, "\xef\xbb\xbf"));
  if (absl::StripAsciiWhitespace(source).empty()) return Invalid(path, " is empty");
  return source == kNoChatTemplate ? "" : source;
}

}  // namespace

absl::StatusOr<Token> TextFiles::FindMask(bool spare) const {
  CANVASS_ASSIGN_OR_RETURN(const Json file, ParseJson(tokenizer_json));
  // By preference: the earlier of the usual names, and then the later of the spare tokens.
  std::pair<ptrdiff_t, Token> best(std::ssize(Diffusion::kMaskNames), Diffusion::kNoMask);
  for (const Json& token : Member(file, "added_tokens")) {
    if (!Member(token, "content").is_string() || !Member(token, "id").is_number_integer()) continue;
    const auto name = Member(token, "content").get<std::string>();
    const auto rank =
        std::ranges::find(Diffusion::kMaskNames, name) - Diffusion::kMaskNames.begin();
    const bool unused =
        Member(token, "special") == true && !absl::StrContains(chat_template.source, name);
    if (rank < best.first || (rank == best.first && spare && unused))
      best = {rank, Member(token, "id")};
  }
  return best.second;
}

absl::StatusOr<TextFiles> ReadTextFiles(const ModelFiles& files, const std::string& template_path) {
  TextFiles text;
  CANVASS_ASSIGN_OR_RETURN(text.tokenizer_json, files.TokenizerJson());
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Parse(text.tokenizer_json);
  CANVASS_RETURN_IF_ERROR(Within(files.name() + ": tokenizer.json", tokenizer.status()));
  CANVASS_ASSIGN_OR_RETURN(text.end_tokens, StatedEndTokens(files));
  CANVASS_ASSIGN_OR_RETURN(const Json config, ReadOptional(files, "tokenizer_config.json"));
  text.chat_template.special_tokens = SpecialTokens(config);
  CANVASS_ASSIGN_OR_RETURN(text.chat_template.source, template_path.empty()
                                                          ? files.ChatTemplate()
                                                          : ReadOtherTemplate(template_path));
  if (text.chat_template.source.empty()) return text;

  const absl::StatusOr<ChatMarkup> markup = IsUtf8(text.chat_template.source)
                                                ? text.chat_template.Render("You are helpful.")
                                                : Invalid("the chat template is not UTF-8");
  if (!markup.ok()) {
    return Invalid(template_path.empty() ? files.name() : template_path, ": ",
                   markup.status().message(), " (see --chat-template)");
  }
  const std::string_view ending = absl::StripLeadingAsciiWhitespace(markup->after_reply);
  if (const auto tokens = tokenizer->FindAddedTokens(ending);
      !tokens.empty() && tokens[0].begin == 0)
    text.end_tokens.push_back(tokens[0].id);
  return text;
}

}  // namespace canvass
