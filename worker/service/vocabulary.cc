#include "worker/service/vocabulary.h"

#include "common/diffusion.h"
#include "common/json.h"
#include "common/status.h"
#include "common/tokenizer/tokenizer.h"

namespace canvass {

absl::StatusOr<Token> FindMaskToken(const std::string& tokenizer_json) {
  const absl::StatusOr<Json> file = ParseJson(tokenizer_json);
  CANVASS_RETURN_IF_ERROR(Within("tokenizer.json", file.status()));
  for (const std::string_view name : Diffusion::kMaskNames) {
    for (const Json& token : Member(*file, "added_tokens")) {
      if (Member(token, "content") == name && Member(token, "id").is_number_integer())
        return Member(token, "id").get<Token>();
    }
  }
  return Diffusion::kNoMask;
}

absl::StatusOr<std::span<const std::string>> Vocabulary::Spellings() {
  std::call_once(spellings_once_, [&] { spellings_ = Tokenizer::ParseSpellings(tokenizer_json_); });
  CANVASS_RETURN_IF_ERROR(Within("tokenizer.json", spellings_.status()));
  return std::span<const std::string>(*spellings_);
}

}  // namespace canvass
