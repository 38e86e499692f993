// For checkpoints that were saved with the slow Qwen2Tokenizer, which writes no tokenizer.json.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/status.h"

namespace canvass {

// The tokenizer.json that tokenizer_config.json, vocab.json and merges.txt amount to.
inline absl::StatusOr<std::string> JoinQwenTokenizer(const Json& config,
                                                     std::string_view vocab_json,
                                                     std::string_view merges_txt) {
  Json file = Json::parse(R"json({"normalizer": {"type": "NFC"}, "model": {"type": "BPE"},
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Split", "behavior": "Isolated"}, {"type": "ByteLevel", "use_regex": false}]}})json");
  file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
      R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
  absl::StatusOr<Json> vocabulary = ParseJson(vocab_json);
  CANVASS_RETURN_IF_ERROR(Within("vocab.json", vocabulary.status()));
  file["model"]["vocab"] = *std::move(vocabulary);
  Json& merges = file["model"]["merges"] = Json::array();
  for (const std::string_view line :
       absl::StrSplit(merges_txt, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    if (!line.starts_with("#version")) merges.push_back(line);
  }
  for (const auto& entry : Member(config, "added_tokens_decoder").items()) {
    int id = 0;
    if (!absl::SimpleAtoi(entry.key(), &id))
      return Invalid("tokenizer_config.json: added_tokens_decoder must be keyed by token ids");
    if (!entry.value().is_object())
      return Invalid("tokenizer_config.json: added_tokens_decoder must hold objects");
    file["added_tokens"].emplace_back(entry.value())["id"] = id;
  }
  return file.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace canvass
